-- The weights' gradient of wide layers with channels first, on TMA and wgmma, with no copy of either side.
local common = include("common.lua")
local gemm = include("../gemm/common.lua")
local staging = include("staging.lua")
local weights = include("weights.lua")

local STEP_BYTES, LINES, MOST_BOX_BYTES, BARRIER_BYTES = 128, 64, 1024, 24 -- the lines are one consumer's
local LEAST_LOADER = 40 -- registers
local CLOCKS = { per_step = 60, gathering = 150, per_sum = 1 / 8 }

local function tile_k(p)
  return STEP_BYTES // p.type.bytes
end

-- The elements from one line of a halo to the next: an odd number of 16-byte units.
local function pitch(strips, p)
  local unit = common.per_vector(p)
  return (ceil_div((tile_k(p) - 1) * p.stride + (strips - 1) * p.dilation + unit, unit) | 1) * unit
end

local function stage_bytes(consumers, strips, tile_n, p)
  return tile_n * STEP_BYTES + consumers * LINES * pitch(strips, p) * p.type.bytes
end

-- A consumer's epilogue needs few. The loader needs more if a thread has two rows of B.
local function registers(consumers, strips, tile_n, gathers_ahead, gpu)
  local held = strips * (tile_n // 2 + (gathers_ahead and 8 or 4)) - 12
  return staging.registers(held, tile_n, consumers, 1, 1, gpu, LEAST_LOADER + (tile_n > 128 and 16 or 0))
end

local function map_of(side, p, rows, row_bytes, options)
  local classes = common.per_vector(p)
  options.buffer, options.element_bytes = side.buffer, 4
  options.extent, options.stride = { 4 * side.length, p.batch * (side.channels // classes) }, { 16 * side.length }
  options.box = { row_bytes // 4, rows // classes }
  return tensor_map(options)
end

return {
  name = "weights_tma",
  template = "../../templates/conv1d/weights_tma.cu",
  view = weights.view,
  applies = function(p, gpu)
    return staging.applies(p, gpu) and not p.channels_last and p.strided == 0 and p.align == 16
      and p.wide.group % LINES == 0 and p.narrow.group % tile_k(p) == 0 and pitch(1, p) * p.type.bytes <= MOST_BOX_BYTES
      and largest(p.wide.length) + largest(p.narrow.length) * p.stride + p.span + p.pad_left < 1 << 27
      and p.elements < 1 << 31
      and 1.0 * largest(p.batch) * max(p.narrow.channels, p.wide.channels, largest(p.narrow.length)) < 1 << 31
  end,

  params = {
    { "consumers", { 1, 2, 3 } }, -- warpgroups that multiply, each for 64 wide channels
    { "strips", function(p) return range(1, min(p.taps, 4), 1) end }, -- taps in a tile
    { "tile_n", function(p) return range(tile_k(p), 256, tile_k(p)) end }, -- narrow channels
    { "gathers_ahead", { true, false } }, -- while the slice before is being multiplied
    { "stages", { 3, 4, 5, 6, 8 } },
    { "l2_fetch", { 128, 256 } }, -- bytes that a miss brings into the L2 cache
    { "waves", { 1, 2 } }, -- of blocks, if the sum is long enough
    { "overlap", common.overlaps },
  },

  constraints = {
    ["tiles are whole"] = function(consumers, tile_n, p)
      return p.wide.group % (consumers * LINES) == 0 and p.narrow.group % tile_n == 0
    end,
    ["the accumulators fit the registers"] = function(consumers, strips, tile_n, gathers_ahead, gpu)
      return registers(consumers, strips, tile_n, gathers_ahead, gpu) ~= nil
    end,
    ["a line fits a box"] = function(strips, p)
      return pitch(strips, p) * p.type.bytes <= MOST_BOX_BYTES
    end,
    ["shared memory fits"] = function(consumers, strips, tile_n, stages, p, gpu)
      return staging.shared_fits(stages * (stage_bytes(consumers, strips, tile_n, p) + BARRIER_BYTES), 1, gpu)
    end,
  },

  preferences = {
    ["few of a tile's taps are wasted"] = function(strips, p)
      return round_up(p.taps, strips) <= p.taps * 4 // 3
    end,
  },

  derive = function(c, p, gpu)
    local loader, consumer = registers(c.consumers, c.strips, c.tile_n, c.gathers_ahead, gpu)
    local tiles = p.narrow.channels // c.tile_n * (p.wide.group // (c.consumers * LINES)) * ceil_div(p.taps, c.strips)
    local steps = p.batch * ceil_div(p.narrow.length, tile_k(p))
    local splits, bytes = weights.splits(p, tiles, c.waves * gpu.multiprocessors, steps),
      stage_bytes(c.consumers, c.strips, c.tile_n, p)
    return weights.derive({
      threads = 128 * (c.consumers + 1), loader_registers = loader, consumer_registers = consumer,
      batch_of_units = loader >= 80 and 8 or 4, pitch = pitch(c.strips, p),
      interleave = LINES, dealt = common.per_vector(p),
      stage_bytes = bytes, shared_bytes = c.stages * (bytes + BARRIER_BYTES),
      steps = ceil_div(largest(steps), splits), splits = splits, blocks = tiles * splits, sums_bias = p.has_narrow_bias,
    }, p)
  end,

  estimate = function(c, p, gpu)
    local strips, is_settled = c.consumers * c.strips, p.narrow.align < 16 or p.type.bytes == 4
    local slice = c.strips * staging.instruction_clocks(c.tile_n, 16 * ceil_div(p.stride, 2))
    local alone = c.gathers_ahead and slice or slice + CLOCKS.gathering
    local multiplying = CLOCKS.per_step + 4 * max(c.consumers * slice, alone)
    local through_shared = c.stage_bytes + (is_settled and 2 or 0) * c.tile_n * STEP_BYTES
      + 4 * strips * 32 * (c.tile_n + LINES * ceil_div(p.stride, 2))
    local step = max(multiplying, through_shared / staging.SHARED_BYTES_PER_CLOCK,
      c.stage_bytes / staging.L2_BYTES_PER_CLOCK, 2 * staging.MEMORY_LATENCY / (c.stages - 2))
    local block = c.steps * step + staging.MEMORY_LATENCY + CLOCKS.per_sum * LINES * strips * c.tile_n
    return gemm.LAUNCH_CLOCKS + ceil_div(c.blocks, gpu.multiprocessors) * block + weights.summing_clocks(c, p, gpu)
  end,

  workspace = weights.workspace,

  launch = function(c, p)
    return weights.launch(c, p, {
      map_of(p.narrow, p, c.tile_n, STEP_BYTES, { l2_fetch = c.l2_fetch, swizzle = STEP_BYTES }),
      map_of(p.wide, p, c.consumers * LINES, c.pitch * p.type.bytes,
        { l2_fetch = c.l2_fetch, round_to_tf32 = p.dtype == "tf32" }),
    })
  end,
}
