-- CUDA cores, for every size, layout and stride: f32, f64, and any type for which the GPU has no
-- tensor cores.
local common = include("common.lua")
local product = include("product.lua")

local tiles = { 8, 16, 24, 32, 36, 40, 48, 64, 80, 96, 128, 160, 192, 256 }
local per_thread = { 1, 2, 4, 5, 6, 8, 9, 10, 12, 16 }
local lanes = powers_of_two(1, 128)

-- The cost model, for one multiprocessor.
local ACCUMULATED_BYTES_PER_CLOCK = 512 -- 128 multiply-adds in f32
local READ_COST, STEP_COST = 3, 60 -- in multiply-adds: of a vector from shared memory, and of a step's copies
local SCHEDULERS = 4
local IDLE_WARPS = 0.7 -- how many warps' issue slots go unused at barriers

local function shared_bytes(tile_m, tile_n, tile_k, smem_pad, stages, transpose, p)
  local function bytes(extent, operand)
    local padding = not operand.k_major and 0 or smem_pad * (transpose and tile_k or extent)
    return round_up((extent * tile_k + padding) * operand.type.bytes, 128)
  end
  return stages * (bytes(tile_m, p.a) + bytes(tile_n, p.b))
end

-- The accumulators, two fragments of each operand (less what the compiler overlaps), and addresses.
local function registers(thread_m, thread_n, vector, transpose, p)
  local function fragments(count, operand)
    return count * (operand.k_major and not transpose and vector + 2 or 2)
  end
  local values = p.halves * thread_m * thread_n + fragments(thread_m, p.a) + fragments(thread_n, p.b)
  return values * p.accumulator_bytes // 4 + 28
end

local function group(tile_m, tile_n, thread_m, thread_n)
  return tile_m * tile_n // (thread_m * thread_n)
end

-- Whether arithmetic binds, and for long enough to matter.
local function is_heavy(p)
  return common.is_long(p) and min(smallest(p.m), smallest(p.n)) >= 32
end

local function fits_closely(tile, size)
  return round_up(largest(size), tile) <= 1.1 * round_up(largest(size), largest(size) > 64 and 32 or 16)
end

-- The more work there is, the less a block's start and end count beside its inner loop.
local function least_accumulators(p)
  local m, n, k = smallest(p.m), smallest(p.n), smallest(p.k)
  local work = min(m, n, k) >= 256 and 1.0 * m * n * k * smallest(p.batch) or 0
  return (work >= 2 ^ 32 and 384 or work >= 2 ^ 30 and 256 or 128) // p.accumulator_bytes
end

local function widest(p)
  return min(4, 16 // p.type.bytes)
end

return {
  name = "simt",
  template = "../../templates/gemm/simt.cu",
  view = product.of_gemm,
  applies = function(p, gpu)
    return p.dtype == "f64" or p.type.bytes > 1 and not product.has_tensor_cores(p, gpu)
  end,

  params = {
    { "tile_m", tiles },
    { "tile_n", tiles },
    { "thread_m", per_thread },
    { "thread_n", per_thread },
    { "block_y", lanes }, -- threads along m
    { "block_x", lanes }, -- along n
    { "lanes_m", powers_of_two(1, 32) }, -- a warp's tile is lanes_m x 32 / lanes_m threads' tiles
    { "vector", function(p) return powers_of_two(1, widest(p)) end }, -- elements in one copy or read
    { "transpose", { false, true } }, -- whether K-major tiles are turned on their way in
    { "block_z", { 1, 2, 4, 8 } }, -- groups of threads along k
    { "tile_k", { 8, 16, 32, 64, 128 } },
    { "smem_pad", { 0, 1, 2, 4, 8 } },
    { "stages", { 2, 3, 4 } },
    { "split_k", common.splits },
    { "stream_k", common.streams({ 0, 1, 2, 3, 4 }) }, -- blocks to a multiprocessor, if k is streamed
    { "combine", common.combinings },
    { "raster", common.rasters },
    { "overlap", common.overlaps },
    { "ptxas_level", common.ptxas_levels },
  },
  options = common.ptxas_options,

  constraints = common.constraints({
    ["block_y threads cover tile_m"] = function(tile_m, thread_m, block_y)
      return block_y * thread_m == tile_m
    end,
    ["block_x threads cover tile_n"] = function(tile_n, thread_n, block_x)
      return block_x * thread_n == tile_n
    end,
    ["the block has 32 to 1,024 threads"] = function(block_y, block_x, block_z)
      return block_y * block_x >= 32 and block_y * block_x * block_z <= 1024
    end,
    ["warps tile the block"] = function(block_y, block_x, lanes_m)
      return block_y % lanes_m == 0 and block_x % (32 // lanes_m) == 0
    end,
    ["the registers fit"] = function(tile_m, tile_n, thread_m, thread_n, vector, transpose, block_z, p, gpu)
      local each = registers(thread_m, thread_n, vector, transpose, p)
      local threads = group(tile_m, tile_n, thread_m, thread_n) * block_z
      return each <= 255 and each * threads <= gpu.registers_per_multiprocessor
    end,
    ["there is a tile to transpose"] = function(transpose, p)
      return not transpose or (p.a.k_major or p.b.k_major) and not p.complex
    end,
    ["each group has two vectors of k"] = function(vector, block_z, tile_k)
      return tile_k % (2 * vector * block_z) == 0
    end,
    ["padding keeps vectors aligned"] = function(vector, smem_pad)
      return smem_pad % vector == 0
    end,
    ["shared memory fits"] = function(tile_m, tile_n, tile_k, smem_pad, stages, transpose, p, gpu)
      return shared_bytes(tile_m, tile_n, tile_k, smem_pad, stages, transpose, p) <= gpu.max_shared_per_block
    end,
    ["the accumulators fit shared memory, if they meet there"] = function(tile_m, tile_n, block_z, combine, p, gpu)
      return common.combining_shared(tile_m, tile_n, block_z, combine, p) <= gpu.max_shared_per_block
    end,
    ["streaming blocks fit a multiprocessor together"] = function(
      tile_m, tile_n, thread_m, thread_n, vector, transpose, block_z, tile_k, smem_pad, stages, stream_k, p, gpu)
      local threads = group(tile_m, tile_n, thread_m, thread_n) * block_z
      return stream_k <= 1 or stream_k <= common.resident(gpu, threads,
        registers(thread_m, thread_n, vector, transpose, p),
        shared_bytes(tile_m, tile_n, tile_k, smem_pad, stages, transpose, p))
    end,
  }),

  preferences = common.preferences(8, 8, {
    ["an odd tile_m fits m closely"] = function(tile_m, p)
      return 768 % tile_m == 0 and tile_m ~= 24 or round_up(largest(p.m), tile_m) < round_up(largest(p.m), 64)
        and largest(p.m) < 2048
    end,
    ["an odd tile_n fits n closely"] = function(tile_n, p)
      return 768 % tile_n == 0 and tile_n ~= 24 or round_up(largest(p.n), tile_n) < round_up(largest(p.n), 64)
        and largest(p.n) < 2048
    end,
    ["a thread's tile suits the block's"] = function(tile_m, tile_n, thread_m, thread_n)
      local threads = group(tile_m, tile_n, thread_m, thread_n)
      return threads >= 32 and threads <= 512 and (threads <= 128 or thread_m * thread_n >= 16)
    end,
    ["a heavy product has large thread tiles"] = function(thread_m, thread_n, p)
      return not is_heavy(p) or min(thread_m, thread_n) >= 4 and thread_m * thread_n >= least_accumulators(p)
    end,
    ["a heavy product wastes little on its edges"] = function(tile_m, tile_n, p)
      return not is_heavy(p) or fits_closely(tile_m, p.m) and fits_closely(tile_n, p.n)
    end,
    ["a heavy product wastes little on its last wave"] = function(tile_m, tile_n, split_k, stream_k, p, gpu)
      local pieces = largest(common.tiles(tile_m, tile_n, p)) * split_k
      return not is_heavy(p) or stream_k > 0 or pieces >= 0.88 * round_up(pieces, gpu.multiprocessors)
    end,
    ["a heavy product has long steps"] = function(thread_m, thread_n, block_z, tile_k, p)
      return not is_heavy(p) or largest(p.k) < 64
        or thread_m * thread_n * tile_k * p.accumulator_bytes >= 2048 * block_z
    end,
    ["k is divided only to fill the registers"] = function(thread_m, thread_n, block_z, split_k, p, gpu)
      local accumulators, parts = thread_m * thread_n, block_z * split_k
      local threads = 1.0 * largest(p.m) * largest(p.n) * largest(p.batch) / accumulators * parts
      local room = 1.25 * gpu.registers_per_multiprocessor * gpu.multiprocessors
      return parts == 1 or threads * (accumulators * p.accumulator_bytes / 4 + 64) <= room
    end,
    ["groups fill out a small block"] = function(tile_m, tile_n, block_y, block_x, block_z, p)
      local threads = block_y * block_x * block_z
      return block_z == 1 and (threads >= 64 or tile_m * tile_n <= 1024)
        or block_z > 1 and threads <= 256 and largest(p.k) >= 32 * block_z
    end,
    ["a warp's tile is nearly square"] = function(block_y, block_x, lanes_m)
      return lanes_m == 4 or lanes_m == 8 or lanes_m == block_y and block_y < 4
        or lanes_m * block_x == 32 and block_x < 4
    end,
    ["large thread tiles read whole vectors"] = function(thread_m, thread_n, vector, p)
      return vector == widest(p) or thread_m * thread_n < 16
    end,
    ["padding is one vector, where rows would share banks"] = function(vector, smem_pad, p)
      return smem_pad == ((p.a.k_major or p.b.k_major) and vector or 0)
    end,
    ["the unrolled loop fits the instruction cache"] = function(thread_m, thread_n, block_z, tile_k)
      return thread_m * thread_n * tile_k <= 2048 * block_z
    end,
    ["a thread copies at most 64 elements a step"] = function(tile_m, tile_n, block_y, block_x, block_z, tile_k)
      return (tile_m + tile_n) * tile_k <= 64 * block_y * block_x * block_z
    end,
    ["the L2 cache keeps up with any raster order"] = function(raster)
      return raster == 8
    end,
    ["a long product has little to gain from one overlap over another"] = function(overlap, p, gpu)
      return overlap == "exit" or gpu.capability < 90 or not common.is_long(p)
    end,
    ["large thread tiles keep their order"] = function(thread_m, thread_n, ptxas_level)
      return ptxas_level == 1 or thread_m * thread_n < 128
    end,
    ["streams keep eight warps on a multiprocessor"] = function(block_y, block_x, block_z, stream_k)
      return stream_k == 0 or block_y * block_x * block_z * stream_k >= 256
    end,
  }),

  derive = function(c, p, gpu)
    local threads = c.block_x * c.block_y * c.block_z
    local shared = max(shared_bytes(c.tile_m, c.tile_n, c.tile_k, c.smem_pad, c.stages, c.transpose, p),
      common.combining_shared(c.tile_m, c.tile_n, c.block_z, c.combine, p))
    local needed = registers(c.thread_m, c.thread_n, c.vector, c.transpose, p)
    return common.derive({
      threads = threads,
      warp_m = c.lanes_m * c.thread_m,
      warp_n = 32 // c.lanes_m * c.thread_n,
      shared_bytes = shared,
      resident = common.resident(gpu, threads, max(needed, 80), shared),
    }, c, p, gpu)
  end,

  estimate = function(c, p, gpu)
    local accumulators = c.thread_m * c.thread_n
    local overhead = (c.thread_m + c.thread_n) * READ_COST / c.vector + STEP_COST * c.block_z / c.tile_k
    local warps = c.threads / 32 * common.running(c, gpu)
    local busy = min(warps / SCHEDULERS, 1 - IDLE_WARPS / max(warps, SCHEDULERS))
    local rate = ACCUMULATED_BYTES_PER_CLOCK / p.accumulator_bytes * accumulators / (accumulators + overhead)
    return common.estimate(c, p, gpu, rate * busy)
  end,

  workspace = common.workspace,

  launch = function(c, p)
    return common.launch(c, p, { c.block_x, c.block_y, c.block_z })
  end,
}
