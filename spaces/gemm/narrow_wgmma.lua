-- Narrow weights through Hopper's wgmma and TMA.
local common = include("common.lua")
local narrow = include("narrow.lua")

local MULTIPLY_ADDS_PER_CLOCK, FULL_RATE_ROWS = 2048, 32 -- of one multiprocessor

local function strips(tile_n, consumers, p)
  return tile_n * p.halves // (64 * consumers)
end

-- The accumulators, two sets of fragments, and a decoder.
local function registers(tile_m, tile_n, consumers, p)
  return strips(tile_n, consumers, p) * (tile_m // 2 + 40)
end

local function shared_bytes(tile_m, tile_n, tile_k, stages, p)
  return stages * (2 * tile_m * tile_k + narrow.packed_bytes(tile_n, tile_k, p) + 16)
end

-- Of a buffer with `bytes` in each strip, of which a step takes `step_bytes`.
local function strip_map(c, p, buffer, bytes, step_bytes)
  return tensor_map({
    buffer = buffer, element_bytes = 8, l2_fetch = 256,
    extent = { bytes // 8, p.strips, p.experts }, stride = { bytes, bytes * p.strips },
    box = { step_bytes // 8, c.tile_n * p.halves // 16, 1 },
  })
end

return {
  name = "narrow_wgmma",
  template = "../../templates/gemm/narrow_wgmma.cu",
  view = narrow.view,
  applies = function(_, gpu)
    return gpu.arch == "sm_90a"
  end,

  params = {
    { "tile_m", { 8, 16, 24, 32, 48, 64, 96, 128, 192, 256 } },
    { "tile_n", { 32, 64, 96, 128, 192, 256, 384 } },
    { "consumers", { 1, 2, 3, 4 } }, -- warpgroups
    { "tile_k", narrow.depths },
    { "stages", { 2, 3, 4, 5, 6, 8, 12, 16 } },
    { "split_k", common.splits },
    { "stream_k", common.streams({ 0, 1, 2 }) }, -- blocks to a multiprocessor, if k is streamed
    { "combine", common.combinings },
    { "persistent", { false, true } },
    { "raster", common.rasters },
    { "overlap", common.overlaps },
    { "prefetch", { 0, 4, 8, 16 } }, -- steps of the codes, before the previous kernel ends
  },

  constraints = common.constraints({
    ["each warp takes one or two strips"] = function(tile_n, consumers, p)
      return tile_n * p.halves % (64 * consumers) == 0 and strips(tile_n, consumers, p) <= 2
    end,
    ["the accumulators fit the registers"] = function(tile_m, tile_n, consumers, stream_k, p)
      local most = stream_k == 2 and ({ 120, 60, 0, 0 })[consumers] or ({ 208, 208, 128, 72 })[consumers]
      return registers(tile_m, tile_n, consumers, p) <= most
    end,
    ["a strip's codes for a step are one box"] = function(tile_k, p)
      return tile_k * p.bits <= 1024
    end,
    ["shared memory fits"] = function(tile_m, tile_n, tile_k, stages, stream_k, combine, p, gpu)
      local bytes = shared_bytes(tile_m, tile_n, tile_k, stages, p)
      return max(1, stream_k) * (bytes + 1024) <= gpu.max_shared_per_block + 1024
        and common.combining_shared(tile_m, tile_n, 1, combine, p) <= bytes - 16 * stages
    end,
    ["streams are persistent, and a cluster along k is not"] = function(stream_k, combine, persistent)
      return persistent and combine ~= "cluster" or not persistent and stream_k == 0
    end,
    ["only overlapping kernels prefetch"] = function(overlap, prefetch)
      return prefetch == 0 or overlap ~= "off"
    end,
  }),

  preferences = common.preferences(8, 64, {
    ["the weights are decoded as seldom as the tiles allow"] = function(tile_m, p)
      return tile_m >= min(largest(p.m) // p.experts, 96)
    end,
    ["a long k has at least three stages"] = function(tile_k, stages, p)
      return stages >= 3 or p.k <= 2 * tile_k
    end,
  }),

  derive = function(c, p, gpu)
    local needed = registers(c.tile_m, c.tile_n, c.consumers, p)
    -- Trading registers needs a whole producer warpgroup; otherwise one warp will do.
    local trades = c.consumers > 1 and c.consumers < 4 and needed >= 96
    local threads = 128 * c.consumers + (trades and 128 or 32)
    local shared = shared_bytes(c.tile_m, c.tile_n, c.tile_k, c.stages, p)
    return common.derive({
      threads = threads, shared_bytes = shared, strips = strips(c.tile_n, c.consumers, p),
      consumer_registers = trades and (c.consumers == 3 and 152 or 232),
      resident = trades and 1 or common.resident(gpu, threads, needed + 32, shared),
    }, c, p, gpu)
  end,

  estimate = function(c, p, gpu)
    local share = min(1, c.tile_m / FULL_RATE_ROWS) * min(1, c.consumers * common.running(c, gpu) / 2)
    return narrow.estimate(c, p, gpu, MULTIPLY_ADDS_PER_CLOCK * share)
  end,

  workspace = common.workspace,

  launch = function(c, p)
    local groups = ceil_div(c.tile_k, p.scale_group)
    local rows = tensor_map({
      buffer = "a", element_bytes = 2, swizzle = 128,
      extent = { p.k, p.m, 1 }, stride = { 2 * p.a.leading, 16 }, box = { 64, c.tile_m, 1 },
    })
    local codes = strip_map(c, p, "b", 256 * p.bits * p.k_blocks, 2 * p.bits * c.tile_k)
    local scales = strip_map(c, p, "b_scales", 32 * p.scale_groups, 32 * groups)
    local offsets = p.symmetric and scales or strip_map(c, p, "b_offsets", 16 * p.scale_groups, 16 * groups)
    return common.launch(c, p, c.threads, rows, codes, scales, offsets)
  end,
}
