-- Tensor cores through mma.sync, for every type that they take, and every size, layout and stride.
local common = include("common.lua")
local product = include("product.lua")

local tiles = { 16, 32, 48, 64, 96, 128, 192, 256 }
local warp_tiles = { 16, 32, 48, 64 }

-- The cost model, for one multiprocessor.
local MULTIPLY_ADDS_PER_CLOCK = 1400 -- in f16
local MULTIPLY_ADDS_PER_READ = 16 -- that take as long as reading one element of a fragment
local GATHER_COST = 4 -- of reading an element at a time, beside ldmatrix
local WARPS_FOR_FULL_RATE = 6
local F64_MULTIPLY_ADDS_PER_CLOCK, MULTIPLY_ADDS_PER_WIDENING = 128, 2
local FETCHING_SHARE = 0.1 -- of the time of warps that multiply, if they fetch too

local PRODUCER_THREADS, PRODUCER_REGISTERS, RING_BARRIER_BYTES = 128, 56, 16

local function on_f64_cores(p)
  return p.dtype == "f64" or p.widens or false
end

-- Elements after each row, which put the rows that a warp reads together in different banks.
local function padding(operand)
  local bytes = operand.type.bytes
  return (bytes == 8 or bytes == 4 and not operand.k_major) and 32 // bytes or 16 // bytes
end

local function shared_bytes(tile_m, tile_n, tile_k, stages, p)
  local function bytes(extent, operand)
    local pad = padding(operand)
    return operand.type.bytes * (operand.k_major and extent * (tile_k + pad) or tile_k * (extent + pad))
  end
  return stages * (bytes(tile_m, p.a) + bytes(tile_n, p.b))
end

local function threads(tile_m, tile_n, warp_m, warp_n, warps_k)
  return 32 * (tile_m // warp_m) * (tile_n // warp_n) * warps_k
end

local function registers(warp_m, warp_n, p)
  local fragments = (warp_m + warp_n) // (p.dtype == "f32x3" and 1 or 2)
  if on_f64_cores(p) then
    return 2 * p.halves * warp_m * warp_n // 32 + fragments * (p.widens and 3 or 4) // 2 + 28
  end
  return (p.halves + (p.scales == "block" and 1 or 0)) * warp_m * warp_n // 32 + fragments + 48
end

-- Where they are short, the compiler loads f64 fragments later and keeps one set.
local function fewest_registers(warp_m, warp_n, p)
  return registers(warp_m, warp_n, p) - (on_f64_cores(p) and (warp_m + warp_n) // 3 or 0)
end

-- What each of `multiplying` threads can have, if a producer beside them gives up its share.
local function registers_beside_producer(multiplying, gpu)
  local all = multiplying + PRODUCER_THREADS
  local granted = gpu.registers_per_multiprocessor // all // 8 * 8
  return min(248, (granted * all - PRODUCER_REGISTERS * PRODUCER_THREADS) // multiplying // 8 * 8), granted
end

local function depths(p)
  return p.scales == "block" and { 128 } or powers_of_two(max(16, 64 // p.type.bytes), 512 // p.type.bytes)
end

local function producers(_, gpu)
  return gpu.arch == "sm_90a" and { false, true } or { false }
end

local function doublings(p, gpu)
  return on_f64_cores(p) and gpu.capability >= 90 and { false, true } or { false }
end

local function comfortable(warp_m, warp_n, p)
  return registers(warp_m, warp_n, p) + (min(p.a.align, p.b.align) < 16 and 32 or 0)
end

return {
  name = "mma",
  template = "../../templates/gemm/mma.cu",
  view = product.of_gemm,
  applies = product.has_tensor_cores,

  params = {
    { "producer", producers }, -- whether one more warpgroup does the fetching
    { "tile_m", tiles },
    { "tile_n", tiles },
    { "warp_m", warp_tiles },
    { "warp_n", warp_tiles },
    { "warps_k", { 1, 2, 4 } }, -- groups of warps that share each step
    { "tile_k", depths },
    { "stages", { 2, 3, 4, 6, 8 } },
    { "split_k", common.splits },
    { "stream_k", common.streams({ 0, 1, 2, 4 }) }, -- blocks to a multiprocessor, if k is streamed
    { "combine", common.combinings },
    { "raster", common.rasters },
    { "overlap", common.overlaps },
    { "doubled", doublings }, -- whether an f64 instruction takes 16 terms, and not 8
    { "staggered", { false, true } }, -- whether half of the warps fetch in the middle of a step
  },

  constraints = common.constraints({
    ["a tile has one scale for each block of k"] = function(tile_n, p)
      return p.scales ~= "block" or 128 % tile_n == 0
    end,
    ["warps cover tile_m"] = function(tile_m, warp_m)
      return tile_m % warp_m == 0
    end,
    ["warps cover tile_n"] = function(tile_n, warp_n)
      return tile_n % warp_n == 0
    end,
    ["each group has two instructions' depth of k"] = function(warps_k, tile_k, p)
      return tile_k >= warps_k * max(16, 64 // p.type.bytes)
    end,
    ["the registers fit"] = function(tile_m, tile_n, warp_m, warp_n, warps_k, p, gpu)
      local all, each = round_up(threads(tile_m, tile_n, warp_m, warp_n, warps_k), 128), registers(warp_m, warp_n, p)
      return all <= 1024 and each <= 255 and all * each <= gpu.registers_per_multiprocessor
    end,
    ["a producer serves whole warpgroups, and leaves them their registers"] = function(
      producer, tile_m, tile_n, warp_m, warp_n, warps_k, p, gpu)
      local all = threads(tile_m, tile_n, warp_m, warp_n, warps_k)
      return not producer
        or all % 128 == 0 and all <= 512 and fewest_registers(warp_m, warp_n, p) <= registers_beside_producer(all, gpu)
    end,
    ["a producer streams for one block to a multiprocessor, and one group"] = function(producer, warps_k, stream_k)
      return not producer or stream_k == 0 or stream_k == 1 and warps_k == 1
    end,
    ["only warps that fetch can stagger, and only others double"] = function(producer, doubled, staggered)
      return producer and not staggered or not producer and not doubled
    end,
    ["shared memory fits"] = function(tile_m, tile_n, tile_k, stages, p, gpu)
      return shared_bytes(tile_m, tile_n, tile_k, stages, p) + RING_BARRIER_BYTES * stages <= gpu.max_shared_per_block
    end,
    ["the accumulators fit shared memory, if they meet there"] = function(tile_m, tile_n, warps_k, combine, p, gpu)
      return common.combining_shared(tile_m, tile_n, warps_k, combine, p) < gpu.max_shared_per_block - 1024
    end,
    ["streaming blocks fit a multiprocessor together"] = function(
      tile_m, tile_n, warp_m, warp_n, warps_k, tile_k, stages, stream_k, p, gpu)
      return stream_k <= 1 or stream_k <= common.resident(gpu, threads(tile_m, tile_n, warp_m, warp_n, warps_k),
        comfortable(warp_m, warp_n, p), shared_bytes(tile_m, tile_n, tile_k, stages, p))
    end,
  }),

  preferences = common.preferences(16, 16, {
    ["the block has 1, 2, 3, 4, 6, 8, 12 or 16 warps"] = function(tile_m, tile_n, warp_m, warp_n, warps_k)
      local warps = threads(tile_m, tile_n, warp_m, warp_n, warps_k) // 32
      return warps <= 16 and 48 % warps == 0
    end,
    ["groups fill out a small block"] = function(tile_m, tile_n, warp_m, warp_n, warps_k, p)
      return warps_k == 1
        or threads(tile_m, tile_n, warp_m, warp_n, 1) <= 128
          and tile_m * tile_n <= 8192 and largest(p.k) >= 64 * warps_k
    end,
    ["a thread makes at most 48 copies a step, or 64 in a producer"] = function(
      producer, tile_m, tile_n, warp_m, warp_n, warps_k, tile_k, p)
      local function copies(extent, operand) -- a shifted one costs about four
        return extent * tile_k * operand.type.bytes / max(operand.align, 4)
      end
      return copies(tile_m, p.a) + copies(tile_n, p.b)
        <= (producer and 64 * PRODUCER_THREADS or 48 * threads(tile_m, tile_n, warp_m, warp_n, warps_k))
    end,
    ["a producer pays on the f64 cores"] = function(producer, p)
      return not producer or on_f64_cores(p)
    end,
    ["warps stagger where two share a scheduler and its f64 cores"] = function(
      tile_m, tile_n, warp_m, warp_n, warps_k, staggered, p)
      return not staggered or on_f64_cores(p) and threads(tile_m, tile_n, warp_m, warp_n, warps_k) % 256 == 0
    end,
    ["a long f64 product wastes little on its edges and its last wave"] = function(
      tile_m, tile_n, split_k, stream_k, p, gpu)
      if not on_f64_cores(p) or not common.is_long(p) or min(smallest(p.m), smallest(p.n)) < 32 then
        return true
      end
      local pieces = largest(common.tiles(tile_m, tile_n, p)) * split_k
      local covered = 1.0 * round_up(largest(p.m), tile_m) * round_up(largest(p.n), tile_n)
      local idle = stream_k > 0 and 1 or round_up(pieces, gpu.multiprocessors) / pieces
      return covered * idle <= 1.25 * round_up(largest(p.m), 16) * round_up(largest(p.n), 16)
    end,
    ["a long f64 product gains nothing from another raster order or overlap"] = function(raster, overlap, p, gpu)
      return not on_f64_cores(p) or not common.is_long(p) or raster == 8 and (overlap == "exit" or gpu.capability < 90)
    end,
    ["only asynchronous copies use many stages"] = function(stages, gpu)
      return stages <= 3 or gpu.capability >= 80
    end,
  }),

  derive = function(c, p, gpu)
    local all = threads(c.tile_m, c.tile_n, c.warp_m, c.warp_n, c.warps_k)
    local shared = max(shared_bytes(c.tile_m, c.tile_n, c.tile_k, c.stages, p),
      common.combining_shared(c.tile_m, c.tile_n, c.warps_k, c.combine, p))
    local block, needed = all + (c.producer and PRODUCER_THREADS or 0), comfortable(c.warp_m, c.warp_n, p)
    local most, granted = registers_beside_producer(all, gpu)
    local trades = c.producer and all > 128 and needed > granted
    shared = shared + (c.producer and RING_BARRIER_BYTES * c.stages or 0)
    local pieces = largest(common.tiles(c.tile_m, c.tile_n, p)) * c.split_k
    return common.derive({
      persistent = c.producer and c.warps_k == 1 and c.combine ~= "cluster" and pieces > gpu.multiprocessors,
      threads = all,
      block = block,
      pad_a = padding(p.a),
      pad_b = padding(p.b),
      shared_bytes = shared,
      consumer_registers = trades and most,
      producer_registers = PRODUCER_REGISTERS,
      resident = common.resident(gpu, block, needed, shared),
    }, c, p, gpu)
  end,

  estimate = function(c, p, gpu)
    local area = c.warp_m * c.warp_n
    local reads = c.warp_m * (p.a.align < 4 and GATHER_COST or 1) + c.warp_n * (p.b.align < 4 and GATHER_COST or 1)
    local busy = min(c.threads / 32 * common.running(c, gpu) / WARPS_FOR_FULL_RATE, 1)
    local rate = p.widens and F64_MULTIPLY_ADDS_PER_CLOCK * area / (area + MULTIPLY_ADDS_PER_WIDENING * reads)
      or MULTIPLY_ADDS_PER_CLOCK * p.type.rate * area / (area + MULTIPLY_ADDS_PER_READ * reads)
    return common.estimate(c, p, gpu, rate * busy * (c.producer and 1 or 1 - FETCHING_SHARE))
  end,

  workspace = common.workspace,

  launch = function(c, p)
    return common.launch(c, p, c.block)
  end,
}
