-- What the GEMM families share: how they divide k, and their workspace, arguments and cost. It mirrors
-- problem.cuh, schedule.cuh and combine.cuh in templates/gemm.
local product = include("product.lua")

local common = {}

common.splits = { 1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 22, 33, 44, 66, 132 }
common.rasters = { 1, 4, 8, 16 }

-- Where the parts of a divided k meet.
function common.combinings(p, gpu)
  local places = { "workspace" }
  places[#places + 1] = gpu.capability >= 90 and p.experts == 1 and "cluster" or nil
  places[#places + 1] = p.atomics and "atomic" or nil
  return places
end

-- A stream must know its steps, which with experts only the GPU does.
function common.streams(values)
  return function(p)
    return p.experts == 1 and values or { 0 }
  end
end

-- When the next kernel in the stream may start: after this one, as its blocks exit, or at its entry.
function common.overlaps(_, gpu)
  return gpu.capability >= 90 and { "off", "exit", "entry" } or { "off" }
end

-- At level 1 ptxas keeps multiplies in the source's order, which spares the register banks. At 3 it
-- reorders them to save registers.
common.ptxas_levels = { 1, 3 }

function common.ptxas_options(c)
  return { "--ptxas-options=-O" .. c.ptxas_level }
end

-- With experts, the most that any routing makes.
function common.tiles(tile_m, tile_n, p)
  local rows = p.experts == 1 and ceil_div(p.m, tile_m) or min(p.m, (p.m + p.experts * (tile_m - 1)) // tile_m)
  return rows * ceil_div(p.n, tile_n) * p.batch
end

-- Shared memory for adding up accumulators within a block or a cluster.
function common.combining_shared(tile_m, tile_n, slices, combine, p)
  return (slices > 1 or combine == "cluster") and p.halves * tile_m * tile_n * slices * p.accumulator_bytes or 0
end

-- How many blocks fit a multiprocessor, if a thread needs about this many registers.
function common.resident(gpu, threads, registers, shared_bytes)
  local warps = gpu.registers_per_multiprocessor // 4 // (32 * round_up(registers, 8)) * 4
  local by_threads = min(32 * warps, gpu.max_threads_per_multiprocessor) // threads
  return max(1, min(by_threads, gpu.shared_per_multiprocessor // (shared_bytes + 1024), 16))
end

-- Adds the values that the shared headers read to a family's own, which give `resident`.
function common.derive(own, c, p, gpu)
  local d = product.copy({ cluster_m = 1, cluster_n = 1, stream_k = 0, corrections = "none" }, product.copy(c, own))
  local cluster = d.cluster_m * d.cluster_n
  local span_m, span_n = d.tile_m * d.cluster_m, d.tile_n * d.cluster_n
  d.ragged_m, d.ragged_n = p.experts > 1 or not divides(span_m, p.m), not divides(span_n, p.n)
  d.ragged_k = not divides(d.tile_k, p.k)
  d.tiles = common.tiles(span_m, span_n, p) * cluster
  d.persistent = d.persistent or d.stream_k > 0
  d.resident = d.stream_k > 0 and d.stream_k or d.resident
  d.streams = max(1, gpu.multiprocessors // cluster) * d.stream_k
  d.blocks = d.stream_k > 0 and d.streams * cluster
    or d.persistent and min(d.tiles * d.split_k, max(1, gpu.multiprocessors // cluster) * cluster * d.resident)
    or d.tiles * d.split_k

  local counters, slots = 0, 0
  if d.stream_k > 0 then
    counters = min(largest(d.tiles), 2 * d.blocks)
    slots = counters + d.blocks
  elseif d.split_k > 1 and d.combine ~= "cluster" and d.combine ~= "later" then
    counters, slots = largest(d.tiles), largest(d.tiles) * d.split_k
  end
  d.counter_bytes = round_up(4 * counters, 256)
  slots = d.combine == "atomic" and counters or slots
  d.combining_bytes = d.counter_bytes + round_up(slots * p.halves * d.tile_m * d.tile_n * p.accumulator_bytes, 256)
  return d
end

function common.workspace(c, p)
  local zeroed = c.combine == "atomic" and c.combining_bytes or c.counter_bytes
  return { bytes = c.combining_bytes + p.scratch, zeroed = zeroed }
end

-- All the steps. Any further arguments go before PROBLEM_PARAMETERS.
function common.launch(c, p, block, ...)
  local real, null = p.accumulator_bytes == 8 and f64 or f32, u64(0)
  local args = {
    product.address(c, p.a), product.address(c, p.b), product.address(c, p.c), real(p.alpha), real(p.beta),
    i32(p.m), i32(p.n), i32(p.k), i32(p.batch), i32(p.a.leading), i32(p.b.leading), i32(p.c.leading),
    i64(p.a.batch_stride), i64(p.b.batch_stride), i64(p.c.batch_stride),
    p.bias ~= "none" and "bias" or null, p.residual and "residual" or null,
    p.scales ~= "none" and "scale_a" or null, p.scales ~= "none" and "scale_b" or null,
    c.counter_bytes > 0 and workspace() or null, c.counter_bytes > 0 and workspace(c.counter_bytes) or null,
  }
  args[#args + 1] = p.experts > 1 and "offsets" or nil
  local cluster = c.combine == "cluster" and c.split_k or c.cluster_m * c.cluster_n
  local steps = p.first_steps(c)
  steps[#steps + 1] = {
    entry = p.entry, grid = c.blocks, block = block, cluster = cluster > 1 and cluster or nil,
    shared = c.shared_bytes, programmatic = c.overlap ~= "off",
    args = table.move(args, 1, #args, select("#", ...) + 1, { ... }),
  }
  return steps
end

-- For the families that have `split_k`, `stream_k` and `combine`.
function common.constraints(own)
  own["k is split or streamed, not both"] = function(split_k, stream_k)
    return split_k == 1 or stream_k == 0
  end
  own["only a divided k is combined, and a cluster has up to 8 blocks"] = function(split_k, stream_k, combine)
    return combine == "workspace" or combine == "later" or split_k > 1 and (split_k <= 8 or combine == "atomic")
      or stream_k > 0 and combine == "atomic"
  end
  own["a stream counts its steps in 32 bits"] = function(tile_m, tile_n, stream_k, p)
    return stream_k == 0 or 2.0 * largest(common.tiles(tile_m, tile_n, p)) * (largest(p.k) / 8 + 1) < 2 ^ 31
  end
  return own
end

-- Whether even its smallest size would keep a large GPU busy for several microseconds.
function common.is_long(p)
  local m, n, depth = smallest(p.m), smallest(p.n), 1.0 * smallest(p.k) * smallest(p.batch)
  return m * depth * n >= 2 ^ 27 * max(1, 16 * (p.type.rate or 0)) or (m + n) * depth * p.type.bytes >= 2 ^ 24
end

-- Whether this many blocks leave few multiprocessors idle. A split must earn its cost.
function common.fills_waves(tiles, split_k, gpu)
  local pieces = largest(tiles) * split_k
  return pieces >= round_up(pieces, gpu.multiprocessors) * (split_k > 1 and 0.75 or 0.5)
end

-- Rules that keep the search away from what cannot win. Every problem keeps some candidates.
function common.preferences(smallest_m, smallest_n, own)
  own["tile_m is less than twice m"] = function(tile_m, p)
    return tile_m <= smallest_m or tile_m < 2 * largest(p.m) * min(1, 2 / p.experts)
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
  own["k is streamed only where waves are few and k is long"] = function(tile_m, tile_n, stream_k, p, gpu)
    local waves = largest(common.tiles(tile_m, tile_n, p)) / (gpu.multiprocessors * max(stream_k, 1))
    return stream_k == 0 or waves < 12 and largest(p.k) * min(waves, 1) >= 128
  end
  own["a long product fills its waves"] = function(tile_m, tile_n, split_k, stream_k, p, gpu)
    local tiles = common.tiles(tile_m, tile_n, p)
    -- A few small blocks too many share a multiprocessor with others, and wait for memory at the same time.
    local side_by_side = tile_m * tile_n <= 8192 and min(largest(p.m), largest(p.n)) <= 64 and (p.type.rate or 0) >= 1
      and largest(tiles) * split_k >= gpu.multiprocessors
    return stream_k > 0 or not common.is_long(p) or side_by_side or common.fills_waves(tiles, split_k, gpu)
  end
  own["the raster order matters"] = function(tile_m, tile_n, raster, p, gpu)
    local rows, columns = largest(ceil_div(p.m, tile_m)), largest(ceil_div(p.n, tile_n))
    return raster == 8 or rows * columns > gpu.multiprocessors and columns > 1 and rows > min(raster, 8)
  end
  return own
end

-- How many blocks a multiprocessor has at a time.
function common.running(c, gpu)
  return min(c.resident, ceil_div(largest(c.blocks), gpu.multiprocessors))
end

-- The cost model, for one multiprocessor.
local LOADED_BYTES_PER_CLOCK, MEMORY_BYTES_PER_CLOCK = 32, 13
local MEMORY_LATENCY_CLOCKS = 800
local GPC = 16 -- multiprocessors, in most of them
local ACCUMULATORS_PER_CLOCK = 16 -- stored or combined
local UNHIDDEN_LOADING = 1 / 8 -- the share that multiplying does not hide
local STREAM_CLOCKS, CLUSTER_CLOCKS, SPLIT_CLOCKS = 1500, 800, 2000 -- the fixed cost of each way to combine

common.LAUNCH_CLOCKS = 3000 -- behind a kernel of another kind, overlapping or not

-- Streams are at different places in k, so they do not share an operand that is too large for the L2 cache.
local function unshared_row_bytes(c, p, gpu)
  local function bytes(operand, positions, tile, is_shared)
    local is_large = 1.0 * largest(positions) * largest(p.k) * operand.type.bytes > gpu.l2_bytes
    return c.stream_k > 0 and is_large and is_shared and tile * operand.type.bytes or 0
  end
  return bytes(p.a, p.m, c.tile_m, largest(p.n) > c.tile_n) + bytes(p.b, p.n, c.tile_n, largest(p.m) > c.tile_m)
end

-- A cluster lies within one GPC, and what is left of that stays idle.
local function usable_multiprocessors(c, gpu)
  local is_large = c.combine == "cluster" and c.split_k > 2 and c.resident == 1
  return is_large and max(1, gpu.multiprocessors // GPC) * (GPC // c.split_k * c.split_k) or gpu.multiprocessors
end

-- A rough count of clocks on the busiest multiprocessor, which does `rate` multiply-adds a clock and
-- loads this `share` of its operands itself. Few bytes in flight make it wait for memory.
function common.estimate(c, p, gpu, rate, share)
  local waves = largest(c.tiles) * c.split_k / usable_multiprocessors(c, gpu)
  local pieces = c.stream_k > 0 and waves or math.ceil(waves)
  local depth = ceil_div(ceil_div(largest(p.k), c.tile_k), c.split_k) * c.tile_k
  local row_bytes = (min(c.tile_m, largest(p.m)) * p.a.type.bytes + min(c.tile_n, largest(p.n)) * p.halves
    * p.b.type.bytes) * p.planes * (share or 1)
  local in_flight = (c.stages - 1) * c.tile_k * row_bytes * common.running(c, gpu)
  local loading = depth * row_bytes / min(LOADED_BYTES_PER_CLOCK, in_flight / MEMORY_LATENCY_CLOCKS)
    + depth * unshared_row_bytes(c, p, gpu) / MEMORY_BYTES_PER_CLOCK
  local pass = c.tile_m * c.tile_n / ACCUMULATORS_PER_CLOCK
  local combining = c.stream_k > 0 and STREAM_CLOCKS + pass * (2 * c.stream_k + c.stream_k / waves)
    or c.combine == "cluster" and CLUSTER_CLOCKS + pass * pieces
    or c.combine == "later" and SPLIT_CLOCKS + 2 * pass * pieces
    or c.split_k > 1 and SPLIT_CLOCKS + pass * (pieces + c.split_k) or 0
  local multiplying = depth * c.tile_m * c.tile_n * p.halves / rate
  local repacking = 2.0 * largest(p.scratch) / (MEMORY_BYTES_PER_CLOCK * gpu.multiprocessors)
  return common.LAUNCH_CLOCKS + repacking + combining
    + pieces * (max(multiplying, loading) + loading * UNHIDDEN_LOADING + pass)
end

return common
