-- Hopper's wgmma and TMA, for every tensor-core type but f64. An operand that they cannot read as it
-- is, for its alignment or its orientation, is repacked first; so are both, to be split for f32x3.
local common = include("common.lua")
local product = include("product.lua")

local ROW_BYTES = 128 -- a step of k is one swizzled row

-- The cost model, for one multiprocessor.
local MULTIPLY_ADDS_PER_CLOCK = 2048 -- in f16
local FULL_RATE_WIDTH = 128 -- columns; a narrower instruction waits for shared memory
local LONE_CONSUMER_SHARE = 0.8 -- of that rate, since nothing hides its epilogue
local BF16_CORRECTIONS_GAIN = 1.5
local TMA_LOAD_SHARE, MULTICAST_LOAD_SHARE = 0.75, 0.56 -- of the time that cp.async takes for the same tile
local UNSTAGED_STORE_COST = 1.05
local SHIFTED_SHARE = 0.8 -- of the rate, where A goes through registers

local function view(problem)
  local p = product.of_gemm(problem)
  if not p then
    return nil
  end
  local splits = p.dtype == "f32x3"
  p.promotes = splits or p.dtype == "e4m3"
  return product.repacked(p, function(operand)
    return splits or operand.align < 16 or operand.type.bytes ~= 2 and not operand.k_major
  end, splits and 2 or 1)
end

-- Whether TMA can store C, which it does in whole 16-byte units. It would not stop at an expert's last row.
local function tma_stores(p)
  return p.experts == 1 and p.c.align == 16 and divides(16 // p.c.type.bytes, p.n)
end

-- Columns in one box of C.
local function store_width(tile_n, p)
  return min(tile_n & -tile_n, ROW_BYTES // p.c.type.bytes)
end

local function rows_of_a(tile_m, tile_n, cluster_m, cluster_n, p)
  local short = tile_m == 64 and cluster_m == 1 and p.a.k_major and not p.shifts_a
  return short and min(64, round_up(max(largest(p.m), 64 - tile_n), 8 * cluster_n)) or tile_m
end

-- An operand with k down its columns comes in panels of 64 positions. B's may have 32, which waste less of a
-- stage, but TMA takes as long over a row of either.
local function panels(p)
  return p.b.k_major and { 64 } or { 32, 64 }
end

local function ring_bytes(tile_m, tile_n, panel, cluster_m, cluster_n, stages, p)
  local shifts = p.shifts_a and 16 * (p.a.k_major and tile_m or 64) or 0 -- a unit to spare in each row
  local columns = p.b.k_major and tile_n or round_up(tile_n, panel)
  return stages * (p.planes * ROW_BYTES * (rows_of_a(tile_m, tile_n, cluster_m, cluster_n, p) + p.halves * columns)
    + shifts)
end

local function bytes_after_ring(tile_m, tile_n, consumers, staging, stages, p)
  local sets = p.halves * tile_n // min(tile_n & -tile_n, 128) -- of columns that share a block scale
  return 4 * consumers * staging * 16 * store_width(tile_n, p) * p.c.type.bytes + 16 * (stages + 1)
    + (p.scales == "block" and 4 * stages * (tile_m + round_up(sets, 4)) or 0)
end

-- The accumulators; those of one step if they are promoted; and a step of A if it is shifted.
local function registers(tile_m, tile_n, consumers, pingpong, p)
  local width = p.halves * tile_n
  return tile_m * width // (128 * (pingpong and 1 or consumers)) + (p.promotes and width // 2 or 0)
    + (p.shifts_a and tile_m // (pingpong and 4 or 4 * consumers) or 0)
end

-- `box` is columns x rows, as stored. A matrix may bring a layout of its own.
local function tensor_map_of(c, p, matrix, columns, rows, box)
  local bytes = matrix.type.bytes
  local recipe = matrix.tensor and matrix.tensor(box) or {
    extent = { columns, rows, matrix.count or p.batch },
    stride = { bytes * matrix.leading, max(bytes * matrix.batch_stride, 16) },
    box = { box[1], box[2], 1 },
  }
  return tensor_map(product.copy(recipe, {
    buffer = product.address(c, matrix), element_bytes = bytes, swizzle = bytes * box[1],
    round_to_tf32 = p.dtype == "tf32" and matrix ~= p.c, l2_fetch = c.l2_fetch,
  }))
end

local function operand_map(c, p, operand, positions, extent, sharers)
  if operand.k_major then
    local k = p.planes == 2 and 2 * round_up(p.k, c.tile_k) or p.k
    return tensor_map_of(c, p, operand, k, positions, { c.tile_k, extent // sharers })
  end
  return tensor_map_of(c, p, operand, positions, p.k, { operand == p.b and c.panel or 64, c.tile_k // sharers })
end

-- bf16 corrections cost two thirds as much. They add an error of about 6e-7, whatever k is, which is
-- what an f32 sum of 1,000 terms has by itself.
local function corrections(p)
  return p.planes == 1 and { "none" } or smallest(p.k) >= 2048 and { "tf32", "bf16" } or { "tf32" }
end

return {
  name = "wgmma",
  template = "../../templates/gemm/wgmma.cu",
  view = view,
  applies = function(p, gpu)
    return gpu.arch == "sm_90a" and p.dtype ~= "f64" and product.has_tensor_cores(p, gpu)
  end,

  params = {
    { "tile_m", { 64, 128, 192, 256 } },
    { "tile_n", range(16, 256, 16) },
    { "panel", panels },
    { "consumers", { 1, 2, 3 } }, -- warpgroups
    { "pingpong", { false, true } }, -- whether they take turns at whole tiles, or divide each
    { "cluster_m", { 1, 2 } }, -- blocks along m, which share B
    { "cluster_n", { 1, 2 } }, -- blocks along n, which share A
    { "staging", { 0, 1, 2, 4 } }, -- boxes of C in shared memory for each warp; 0 stores from registers
    { "stages", { 2, 3, 4, 5, 6, 8, 12, 13, 16, 20, 24 } },
    { "split_k", common.splits },
    { "stream_k", common.streams({ 0, 1 }) },
    { "combine", common.combinings },
    { "persistent", { false, true } },
    { "raster", common.rasters },
    { "overlap", common.overlaps },
    { "prefetch", { 0, 4, 8, 16 } }, -- steps of B, before the previous kernel ends
    { "warm_steps", { 0, 2, 4, 8, 16 } }, -- of A and B, that idle threads ask the L2 cache for at the start
    { "l2_fetch", { 128, 256 } }, -- bytes that a miss brings into the L2 cache
    { "corrections", corrections }, -- the type of f32x3's two small products
  },

  constraints = common.constraints({
    ["each consumer takes 64 or 128 rows"] = function(tile_m, consumers, pingpong)
      local rows = pingpong and tile_m or tile_m / consumers
      return (rows == 64 or rows == 128) and (consumers == 2 or not pingpong)
    end,
    ["the accumulators fit the registers"] = function(tile_m, tile_n, consumers, pingpong, p)
      return registers(tile_m, tile_n, consumers, pingpong, p) <= (consumers == 3 and 96 or 192)
    end,
    ["one instruction takes both of a gate's tiles"] = function(tile_n, panel, p)
      return p.halves == 1 or tile_n <= 128 and (p.b.k_major or tile_n % panel == 0)
    end,
    ["a cluster shares one operand, or else k"] = function(cluster_m, cluster_n, combine)
      return cluster_m * cluster_n <= (combine == "cluster" and 1 or 2)
    end,
    ["stores by the lanes need two boxes at most"] = function(staging, p)
      return staging <= 2 or tma_stores(p)
    end,
    ["shared memory fits"] = function(
      tile_m, tile_n, panel, consumers, cluster_m, cluster_n, staging, stages, p, gpu)
      return ring_bytes(tile_m, tile_n, panel, cluster_m, cluster_n, stages, p)
        + bytes_after_ring(tile_m, tile_n, consumers, staging, stages, p) <= gpu.max_shared_per_block
    end,
    ["a cluster's accumulators fit the stages"] = function(tile_m, tile_n, panel, stages, combine, p)
      return common.combining_shared(tile_m, tile_n, 1, combine, p)
        <= ring_bytes(tile_m, tile_n, panel, 1, 1, stages, p)
    end,
    ["ping-pong and streams are persistent, and a cluster along k is not"] = function(
      pingpong, stream_k, combine, persistent)
      return persistent and combine ~= "cluster" or not persistent and not pingpong and stream_k == 0
    end,
    ["threads warm the cache for plain matrices that are the caller's, in place of TMA's prefetch"] = function(
      stream_k, prefetch, warm_steps, p)
      return warm_steps == 0 or prefetch == 0 and stream_k == 0 and not p.own_addressing and not p.repacked
        and p.experts == 1
    end,
    ["only overlapping kernels prefetch"] = function(overlap, prefetch)
      return prefetch == 0 or overlap ~= "off"
    end,
  }),

  preferences = common.preferences(64, 64, {
    ["a cluster has tiles to share"] = function(tile_m, tile_n, cluster_m, cluster_n, p)
      return (cluster_m == 1 or largest(p.m) > tile_m) and (cluster_n == 1 or largest(p.n) > tile_n)
    end,
    ["narrow panels save something"] = function(tile_n, panel, p)
      return p.b.k_major or panel == 32 and round_up(tile_n, 32) % 64 > 0 or panel == 64 and tile_n > 32
    end,
    ["a long k has at least three stages"] = function(stages, p)
      return stages >= 3 or largest(p.k) * p.type.bytes <= 2 * ROW_BYTES or p.planes == 2
    end,
    ["a short k has few stages"] = function(stages, p)
      return stages <= max(4, 2 * ceil_div(largest(p.k) * p.type.bytes, ROW_BYTES))
    end,
    ["a large C is staged, and a few short rows are not"] = function(staging, p)
      if p.c.by_columns or p.c.is_partial then
        return true
      elseif 1.0 * largest(p.m) * largest(p.n) * largest(p.batch) > 1 << 20 then
        return staging > 0
      end
      return staging == 0 or largest(p.m) > 32
    end,
    -- Otherwise two blocks of an overlapping launch share one, while another stays idle.
    ["each block of a single wave has a multiprocessor to itself"] = function(
      tile_m, tile_n, panel, cluster_m, cluster_n, stages, split_k, stream_k, p, gpu)
      local several = stream_k == 0 and largest(common.tiles(tile_m, tile_n, p)) * split_k > gpu.multiprocessors
      return several or not common.is_long(p) or largest(p.k) * p.type.bytes < 16 * ROW_BYTES * split_k
        or 2 * ring_bytes(tile_m, tile_n, panel, cluster_m, cluster_n, stages, p) > gpu.max_shared_per_block
    end,
    ["blocks stay only if there is more to do"] = function(
      tile_m, tile_n, split_k, stream_k, combine, persistent, p, gpu)
      local more = largest(common.tiles(tile_m, tile_n, p)) * split_k > gpu.multiprocessors
      return persistent == (stream_k > 0 or more and combine ~= "cluster")
    end,
    ["prefetching is for short kernels that read the caller's B"] = function(prefetch, p)
      return prefetch == 0 or p.b.buffer ~= nil and 1.0 * smallest(p.m) * smallest(p.n) * smallest(p.k) <= 2 ^ 34
    end,
    ["warming is for short kernels, and within k"] = function(warm_steps, p)
      return warm_steps == 0 or 1.0 * smallest(p.m) * smallest(p.n) * smallest(p.k) * smallest(p.batch) <= 2 ^ 34
        and warm_steps * ROW_BYTES <= largest(p.k) * p.type.bytes
    end,
    ["wide fetches are for a skinny product"] = function(l2_fetch, p)
      return l2_fetch == 128 or min(smallest(p.m), smallest(p.n)) <= 256
    end,
  }),

  derive = function(c, p, gpu)
    local pairs_steps = p.promotes and c.tile_m == 64 * (c.pingpong and 1 or c.consumers) and c.consumers <= 2
      and p.halves * c.tile_n <= 128 and c.stages >= 4
    local needed = registers(c.tile_m, c.tile_n, c.consumers, c.pingpong, p)
      + (pairs_steps and p.halves * c.tile_n // 2 or 0)
    -- Trading registers, or copying a shifted A, needs a whole producer warpgroup; otherwise one warp will do,
    -- and another for block scales.
    local trades = c.consumers > 1 and needed >= 96
    local threads = 128 * c.consumers + ((trades or p.shifts_a) and 128 or p.scales == "block" and 64 or 32)
    local shared = ring_bytes(c.tile_m, c.tile_n, c.panel, c.cluster_m, c.cluster_n, c.stages, p)
      + bytes_after_ring(c.tile_m, c.tile_n, c.consumers, c.staging, c.stages, p)
    return common.derive({
      tile_k = ROW_BYTES // p.type.bytes,
      threads = threads,
      pairs_steps = pairs_steps or false,
      shared_bytes = shared,
      rows_of_a = rows_of_a(c.tile_m, c.tile_n, c.cluster_m, c.cluster_n, p),
      fits_box = is_range(p.m) and smallest(p.m) < c.tile_m and p.a.k_major and c.cluster_n == 1
        and not p.own_addressing and not p.shifts_a and p.experts == 1,
      store_width = store_width(c.tile_n, p),
      tma_stores = c.staging > 0 and tma_stores(p),
      consumer_registers = trades and (c.consumers == 3 and 152 or p.shifts_a and 224 or 232),
      producer_registers = p.shifts_a and 56 or 40,
      resident = trades and 1 or common.resident(gpu, threads, needed + 56, shared),
    }, c, p, gpu)
  end,

  estimate = function(c, p, gpu)
    local width_share = min(1, p.halves * c.tile_n / FULL_RATE_WIDTH + 1 / 4)
    local rate = MULTIPLY_ADDS_PER_CLOCK * p.type.rate * width_share
      * (c.consumers * c.resident > 1 and 1 or LONE_CONSUMER_SHARE) * (p.shifts_a and SHIFTED_SHARE or 1)
    local clocks = common.estimate(c, p, gpu, rate * (c.corrections == "bf16" and BF16_CORRECTIONS_GAIN or 1),
      c.cluster_m * c.cluster_n > 1 and MULTICAST_LOAD_SHARE or TMA_LOAD_SHARE)
    return clocks * (c.staging == 0 and UNSTAGED_STORE_COST or 1)
  end,

  workspace = common.workspace,

  launch = function(c, p)
    local map_b = operand_map(c, p, p.b, p.halves == 2 and 2 * p.n or p.n, c.tile_n, c.cluster_m)
    local map_a = p.shifts_a and map_b
      or operand_map(c, p, p.a, p.m, c.fits_box and min(p.m, c.rows_of_a) or c.rows_of_a, c.cluster_n)
    local map_c = c.tma_stores and tensor_map_of(c, p, p.c, p.n, p.m, { c.store_width, 16 })
    return common.launch(c, p, c.threads, map_a, map_b, map_c or map_a)
  end,
}
