-- Narrow weights through mma.sync, from sm_80 on.
local common = include("common.lua")
local narrow = include("narrow.lua")

local MULTIPLY_ADDS_PER_CLOCK, WARPS_FOR_FULL_RATE = 1200, 8 -- of one multiprocessor

local function threads(tile_n, strips, warps_k, p)
  return 32 * (tile_n * p.halves // (16 * strips)) * warps_k
end

local function registers(tile_m, strips)
  return strips * (tile_m // 2 + 16) + tile_m // 2 + 44
end

local function shared_bytes(tile_m, tile_n, tile_k, warps_k, stages, combine, p)
  return max(stages * (narrow.packed_bytes(tile_n, tile_k, p) + 2 * tile_m * (tile_k + 8)),
    common.combining_shared(tile_m, tile_n, warps_k, combine, p))
end

return {
  name = "narrow_mma",
  template = "../../templates/gemm/narrow_mma.cu",
  view = narrow.view,
  applies = function(_, gpu)
    return gpu.capability >= 80
  end,

  params = {
    { "tile_m", { 8, 16, 24, 32, 48, 64 } },
    { "tile_n", { 16, 32, 48, 64, 96, 112, 128, 192, 224, 256 } },
    { "strips", { 1, 2, 4 } }, -- of 16 columns of B, for each warp
    { "warps_k", { 1, 2, 4, 8 } }, -- groups of warps that share each step
    { "tile_k", narrow.depths },
    { "stages", { 2, 3, 4, 6, 8 } },
    { "split_k", common.splits },
    { "stream_k", common.streams({ 0, 1, 2 }) }, -- blocks to a multiprocessor, if k is streamed
    { "combine", common.combinings },
    { "raster", common.rasters },
    { "overlap", common.overlaps },
  },

  constraints = common.constraints({
    ["warps cover tile_n"] = function(tile_n, strips, p)
      return tile_n * p.halves % (16 * strips) == 0
    end,
    ["each group has whole vectors of codes"] = function(warps_k, tile_k)
      return tile_k >= 64 * warps_k
    end,
    ["the registers fit"] = function(tile_m, tile_n, strips, warps_k, p, gpu)
      local all, each = round_up(threads(tile_n, strips, warps_k, p), 128), registers(tile_m, strips)
      return all <= 1024 and each <= 255 and all * each <= gpu.registers_per_multiprocessor
    end,
    ["shared memory fits"] = function(tile_m, tile_n, warps_k, tile_k, stages, stream_k, combine, p, gpu)
      local bytes = shared_bytes(tile_m, tile_n, tile_k, warps_k, stages, combine, p)
      return max(1, stream_k) * (bytes + 1024) <= gpu.max_shared_per_block + 1024
    end,
  }),

  preferences = common.preferences(8, 16, {
    ["the weights are decoded as seldom as the tiles allow"] = function(tile_m, p)
      return tile_m >= min(largest(p.m) // p.experts, 48)
    end,
  }),

  derive = function(c, p, gpu)
    local all = threads(c.tile_n, c.strips, c.warps_k, p)
    local shared = shared_bytes(c.tile_m, c.tile_n, c.tile_k, c.warps_k, c.stages, c.combine, p)
    return common.derive({
      threads = all, shared_bytes = shared,
      resident = common.resident(gpu, all, registers(c.tile_m, c.strips), shared),
    }, c, p, gpu)
  end,

  estimate = function(c, p, gpu)
    local busy = min(c.threads / 32 * common.running(c, gpu) / WARPS_FOR_FULL_RATE, 1)
    return narrow.estimate(c, p, gpu, MULTIPLY_ADDS_PER_CLOCK * busy)
  end,

  workspace = common.workspace,

  launch = function(c, p)
    return common.launch(c, p, c.threads, "b_scales", p.symmetric and u64(0) or "b_offsets")
  end,
}
