-- Implicit GEMM on CUDA cores. It is right for every problem, and serves those that no family of
-- filters is sure to.
local common = include("common.lua")
local fir = include("fir.lua")
local product = include("../gemm/product.lua")

local COST = { start = 100, step = 50, copy = 4, read = 2, write = 3 } -- in instructions

local gcd = common.gcd

-- A spread filter is seen a phase at a time. A phase has every `period`-th tap.
local function view(problem)
  local p = common.view(problem)
  if not p then
    return nil
  end
  local shared_factor = gcd(p.phases, p.dilation)
  p.period, p.dilation = p.phases // shared_factor, p.dilation // shared_factor
  p.taps, p.inverse = ceil_div(p.taps, p.period), common.inverse(p.dilation, p.period)
  return p
end

local function chunks(p)
  return common.divisors(p.taps, 32)
end

-- The halo leaves out inputs that no tap of a step meets.
local function spacing(chunk, p)
  return chunk == 1 and p.stride or gcd(p.stride, p.dilation)
end

-- Elements in one copy to the halo. Vectors start where the signal is aligned, a few inputs early.
local function copy_width(run, chunk, p)
  local aligned = not p.channels_last and p.phases == 1 and p.x_row_align >= run * p.type.bytes
    and divides(run, p.length)
  return aligned and spacing(chunk, p) == 1 and chunk == p.taps and run or 1
end

local function skew(run, chunk, p)
  return -p.pad_left % copy_width(run, chunk, p)
end

local function halo(tile_n, run, chunk, p)
  return skew(run, chunk, p) + ((tile_n - 1) * p.stride + (chunk - 1) * p.dilation) // spacing(chunk, p) + 1
end

-- An odd number of runs, so that channels start in different banks.
local function halo_row(tile_n, run, chunk, p)
  return (ceil_div(halo(tile_n, run, chunk, p), run) | 1) * run
end

local function stage_elements(tile_m, tile_n, run, channels, chunk, p)
  return round_up(round_up(channels * chunk * (tile_m + 4), 4) + channels * halo_row(tile_n, run, chunk, p), 8)
end

local function threads(tile_m, tile_n, thread_m, thread_n)
  return tile_m // thread_m * (tile_n // thread_n)
end

local function registers(thread_m, thread_n)
  return thread_m * thread_n + 2 * (thread_m + thread_n) + 32
end

return {
  name = "simt",
  template = "../../templates/conv1d/simt.cu",
  view = view,
  applies = function(p)
    return p.group_cout > 1 or not fir.applies(product.copy(p, { cout = 1 }))
  end,

  params = {
    { "tile_m", { 1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 256 } }, -- output channels
    { "thread_m", { 1, 2, 4, 8, 12, 16 } },
    { "tile_n", { 32, 64, 128, 192, 256, 512 } }, -- positions
    { "thread_n", { 1, 2, 4, 6, 8 } },
    { "run", { 1, 4 } }, -- neighbouring positions among a thread's
    { "lanes_n", { 8, 16, 32 } }, -- a warp's threads along the positions
    { "chunk", chunks }, -- taps in a step
    { "channels", { 1, 2, 4, 8, 16 } }, -- input channels in a step
    { "stages", { 2, 3, 4 } },
    { "overlap", common.overlaps },
    { "ptxas_level", common.ptxas_levels },
  },
  options = common.ptxas_options,

  constraints = {
    ["threads cover tile_m"] = function(tile_m, thread_m)
      return tile_m % thread_m == 0
    end,
    ["lanes cover tile_n"] = function(tile_n, thread_n, lanes_n)
      return tile_n % (thread_n * lanes_n) == 0
    end,
    ["a thread has whole runs, whose inputs are near"] = function(thread_n, run, p)
      return thread_n % run == 0 and (run == 1 or p.stride <= 8)
    end,
    ["the block is 1 to 16 warps, whose registers fit"] = function(tile_m, thread_m, tile_n, thread_n, gpu)
      local all = threads(tile_m, tile_n, thread_m, thread_n)
      return all > 0 and all % 32 == 0 and all <= 512
        and all * registers(thread_m, thread_n) <= gpu.registers_per_multiprocessor
    end,
    ["a step of several channels has all their taps"] = function(chunk, channels, p)
      return channels == 1 or chunk == p.taps
    end,
    ["blocks are counted in 31 bits"] = function(tile_m, tile_n, p)
      local stretches = ceil_div(largest(p.outputs), p.phases * tile_n)
      return 1.0 * largest(p.batch) * p.groups * p.phases * ceil_div(p.group_cout, tile_m) * stretches < 2 ^ 31
    end,
    ["shared memory fits"] = function(tile_m, tile_n, run, chunk, channels, stages, p, gpu)
      return stages * stage_elements(tile_m, tile_n, run, channels, chunk, p) * p.type.bytes <= gpu.max_shared_per_block
    end,
  },

  preferences = {
    ["tile_m suits the group"] = function(tile_m, p)
      return tile_m < 2 * p.group_cout and 4 * tile_m > min(p.group_cout, 64)
    end,
    ["tile_n is less than twice the output"] = function(tile_n, p)
      return tile_n == 32 or tile_n < 2 * largest(p.outputs) // p.phases
    end,
    ["a large tile has large thread tiles"] = function(tile_m, thread_m, tile_n, thread_n)
      return thread_m >= min(tile_m, 4) and thread_m * thread_n >= min(32, tile_m * tile_n // 128)
    end,
    ["a step has channels to take"] = function(channels, p)
      return channels <= p.group_cin
    end,
    ["a step is deep, if it can be"] = function(chunk, channels, p)
      return chunk * channels >= min(6, p.taps) or p.taps > 16 or p.dilation > 64 or p.stride > 8
    end,
    ["the unrolled loop fits the instruction cache"] = function(thread_m, thread_n, chunk, channels)
      return thread_m * thread_n * chunk * channels <= 3072
    end,
    ["there are steps for the stages"] = function(chunk, channels, stages, p)
      return stages == 2 or stages <= ceil_div(p.group_cin, channels) * (p.taps // chunk)
    end,
  },

  derive = function(c, p, gpu)
    local all = threads(c.tile_m, c.tile_n, c.thread_m, c.thread_n)
    local elements = stage_elements(c.tile_m, c.tile_n, c.run, c.channels, c.chunk, p)
    local shared = c.stages * elements * p.type.bytes
    return {
      threads = all,
      spacing = spacing(c.chunk, p),
      copy_width = copy_width(c.run, c.chunk, p),
      skew = skew(c.run, c.chunk, p),
      halo = halo(c.tile_n, c.run, c.chunk, p),
      halo_row = halo_row(c.tile_n, c.run, c.chunk, p),
      stage_elements = elements,
      shared_bytes = shared,
      resident = common.resident(gpu, all, max(registers(c.thread_m, c.thread_n), 80), shared),
      blocks = p.batch * (p.groups * p.phases * ceil_div(p.group_cout, c.tile_m))
        * ceil_div(p.outputs, p.phases * c.tile_n),
    }
  end,

  estimate = function(c, p, gpu)
    local accumulators, steps = c.thread_m * c.thread_n, ceil_div(p.group_cin, c.channels) * (p.taps // c.chunk)
    local step = c.channels * c.chunk * (accumulators + COST.read * c.thread_n / c.run + c.thread_m)
      + COST.copy * c.stage_elements / c.threads + COST.step
    return common.estimate(c, p, gpu, COST.start + COST.write * accumulators + steps * step)
  end,

  launch = common.launch,
}
