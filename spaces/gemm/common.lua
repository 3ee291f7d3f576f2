-- What the GEMM families share. It mirrors templates/gemm/problem.cuh.
local common = {}

common.splits = { 1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 33, 44, 66, 132 }
common.rasters = { 1, 4, 8, 16 }

function common.is_16_bit(p)
  return p.dtype == "f16" or p.dtype == "bf16"
end

-- Whether k runs along the stored rows of A, and of B.
function common.k_inner(p)
  return p.layout:sub(1, 1) == "n", p.layout:sub(2, 2) == "t"
end

function common.tiles(tile_m, tile_n, p)
  return ceil_div(p.m, tile_m) * ceil_div(p.n, tile_n) * p.batch
end

-- Adds the values that problem.cuh reads. `span_m` x `span_n` is what a cluster covers, if any.
function common.derive(derived, c, p, tile_k, span_m, span_n)
  span_m, span_n = span_m or c.tile_m, span_n or c.tile_n
  derived.a_k_inner, derived.b_k_inner = common.k_inner(p)
  derived.ragged_m = not divides(span_m, p.m)
  derived.ragged_n = not divides(span_n, p.n)
  derived.ragged_k = not divides(tile_k, p.k)
  derived.tiles = common.tiles(span_m, span_n, p) * (span_m // c.tile_m) * (span_n // c.tile_n)
  return derived
end

-- How many blocks fit a multiprocessor, if a thread needs about this many registers.
function common.resident(gpu, threads, registers, shared_bytes)
  local warps = gpu.registers_per_multiprocessor // 4 // (32 * round_up(registers, 8)) * 4
  local by_threads = min(32 * warps, gpu.max_threads_per_multiprocessor) // threads
  return max(1, min(by_threads, gpu.shared_per_multiprocessor // (shared_bytes + 1024), 16))
end

local function counter_bytes(c)
  return round_up(4 * largest(c.tiles), 256)
end

function common.workspace(c)
  if c.split_k == 1 then
    return 0
  end
  return { bytes = counter_bytes(c) + 4 * c.tile_m * c.tile_n * c.split_k * c.tiles, zeroed = counter_bytes(c) }
end

-- PROBLEM_PARAMETERS, after any arguments that are given.
function common.arguments(c, p, ...)
  local splits = c.split_k > 1
  local shared = {
    "a", "b", "c", f32(p.alpha), f32(p.beta), i32(p.m), i32(p.n), i32(p.k), i32(p.batch),
    i32(p.lda), i32(p.ldb), i32(p.ldc), splits and workspace() or u64(0),
    splits and workspace(counter_bytes(c)) or u64(0),
  }
  return table.move(shared, 1, #shared, select("#", ...) + 1, { ... })
end

-- For the families that start a block for each piece.
function common.launch_each_piece(c, p, block)
  local args = common.arguments(c, p)
  return { { entry = "gemm", grid = { c.tiles * c.split_k }, block = block, shared = c.shared_bytes, args = args } }
end

-- Rules that keep the search away from what cannot win. Every problem keeps some candidates.
function common.preferences(smallest_m, smallest_n, own)
  own["tile_m is less than twice m"] = function(tile_m, p)
    return tile_m <= smallest_m or tile_m < 2 * largest(p.m)
  end
  own["tile_n is less than twice n"] = function(tile_n, p)
    return tile_n <= smallest_n or tile_n < 2 * largest(p.n)
  end
  own["a large problem has large tiles"] = function(tile_m, tile_n, p, gpu)
    local area = min(smallest(p.m), 96) * min(smallest(p.n), 96)
    return 2 * tile_m * tile_n > area or smallest(common.tiles(tile_m, tile_n, p)) <= 8 * gpu.multiprocessors
  end
  own["k is split only to fill the GPU"] = function(tile_m, tile_n, split_k, p, gpu)
    local tiles = largest(common.tiles(tile_m, tile_n, p))
    local waves = tile_m * tile_n >= 8192 and 2 or 6
    return split_k == 1 or tiles * split_k <= waves * gpu.multiprocessors and 64 * split_k <= largest(p.k)
  end
  own["the raster order matters"] = function(tile_m, tile_n, raster, p, gpu)
    local rows, columns = largest(ceil_div(p.m, tile_m)), largest(ceil_div(p.n, tile_n))
    return raster == 8 or rows * columns > gpu.multiprocessors and columns > 1 and rows > min(raster, 8)
  end
  return own
end

-- A rough count of clocks. The busiest multiprocessor does `rate` multiply-adds a clock, and takes in
-- 32 bytes a clock; few bytes in flight make it wait for memory.
function common.estimate(c, p, gpu, element_bytes, rate)
  local blocks = ceil_div(largest(c.tiles) * c.split_k, gpu.multiprocessors)
  local depth = ceil_div(ceil_div(largest(p.k), c.tile_k), c.split_k) * c.tile_k
  local row_bytes = (min(c.tile_m, largest(p.m)) + min(c.tile_n, largest(p.n))) * element_bytes
  local in_flight = (c.stages - 1) * c.tile_k * row_bytes * min(blocks, c.resident)
  local loading = depth * row_bytes / min(32, in_flight / 800)
  local finishing = c.tile_m * c.tile_n / 16 * (c.split_k > 1 and 2 + c.split_k / blocks or 1)
  return 2000 + blocks * (max(depth * c.tile_m * c.tile_n / rate, loading) + loading / 8 + finishing)
end

return common
