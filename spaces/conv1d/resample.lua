-- Polyphase resampling: `up` with any stride, where a group has one input channel.
local common = include("common.lua")
local direct = include("direct.lua")

local COST = { start = 80, copy = 2, read = 4, write = 14 } -- in instructions
local UNHIDDEN_FETCH = 1.3 -- the cost of having nothing to do while a tile arrives

-- A cycle is `periods` of the shortest stretch after which the weights repeat.
local function cycle_outputs(periods, p)
  return periods * p.up // common.gcd(p.up, p.stride)
end

local function window(run, p)
  return ((run - 1) * p.stride + p.span - 1) // p.up + 1
end

local function halo(periods, run, p)
  local last_run = ceil_div(cycle_outputs(periods, p), run) - 1
  return ceil_div(last_run * run * p.stride - p.pad_left % p.up, p.up) + window(run, p)
end

local function shared_bytes(periods, run, repeats, stages, p)
  local outputs, each = cycle_outputs(periods, p), halo(periods, run, p)
  local inputs = outputs * p.stride // p.up
  local halo_bytes = ((32 * repeats - 1) * (inputs % 2 == 1 and inputs or each | 1) + each) * p.type.bytes
  return stages * (round_up(halo_bytes, 16) + 16) + 32 * repeats * (outputs | 1) * 4 * p.parts
    + 4 * p.weight_parts * round_up(outputs, run) * window(run, p)
end

return {
  name = "resample",
  template = "../../templates/conv1d/resample.cu",
  view = direct.view,
  applies = function(p, gpu)
    return p.up > 1 and p.group_cin == 1 and not p.channels_last
      and shared_bytes(1, 2, 1, 1, p) <= gpu.max_shared_per_block
  end,

  params = {
    { "periods", powers_of_two(1, 64) },
    { "run", { 2, 4, 8, 16 } }, -- a thread's neighbouring outputs
    { "repeats", { 1, 2, 4 } }, -- and in how many cycles it makes them
    { "threads", { 64, 128, 160, 256, 320, 512, 640 } },
    { "stages", { 1, 2 } }, -- tiles of inputs in shared memory
    { "overlap", common.overlaps },
  },

  constraints = {
    ["the accumulators fit the registers"] = function(run, repeats, p)
      return run * repeats * p.parts <= 64
    end,
    ["shared memory fits"] = function(periods, run, repeats, stages, p, gpu)
      return shared_bytes(periods, run, repeats, stages, p) <= gpu.max_shared_per_block
    end,
  },

  preferences = {
    ["every warp has a run"] = function(periods, run, threads, p)
      return threads == 64 or threads // 32 * run <= cycle_outputs(periods, p)
    end,
  },

  derive = function(c, p, gpu)
    local outputs, shared = cycle_outputs(c.periods, p), shared_bytes(c.periods, c.run, c.repeats, c.stages, p)
    local resident = common.resident(gpu, c.threads, 2 * c.run * c.repeats * p.parts + 48, shared)
    local tiles = p.batch * p.cout * ceil_div(p.outputs, 32 * c.repeats * outputs)
    return {
      cycle_outputs = outputs, window = window(c.run, p), halo = halo(c.periods, c.run, p), shared_bytes = shared,
      resident = resident, tiles = tiles, blocks = min(tiles, resident * gpu.multiprocessors),
    }
  end,

  estimate = function(c, p, gpu)
    local warps, products = c.threads // 32, c.run * c.repeats * p.parts * p.weight_parts
    local each_run = c.window * (products + COST.read * (c.repeats + c.run / 4))
    local moving = c.repeats * (COST.copy * c.halo + COST.write * c.cycle_outputs) / warps
    local instructions = COST.start + moving + ceil_div(c.cycle_outputs, c.run * warps) * each_run
    return common.estimate(c, p, gpu, instructions * ceil_div(largest(c.tiles), largest(c.blocks)))
      * (c.stages * c.resident > 1 and 1 or UNHIDDEN_FETCH)
  end,

  launch = common.launch,
}
