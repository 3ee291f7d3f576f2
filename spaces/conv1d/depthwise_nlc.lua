-- Depthwise layers with channels last.
local common = include("common.lua")

local COST = { start = 60, read = 6, write = 6, stage_weight = 20 } -- in instructions

local function inputs(run, chunk, p)
  return min((run - 1) * p.stride + (chunk - 1) * p.dilation + 1, run * chunk)
end

return {
  name = "depthwise_nlc",
  template = "../../templates/conv1d/depthwise_nlc.cu",
  view = common.view,
  applies = function(p)
    return p.channels_last and p.phases == 1 and p.group_cin == 1 and p.group_cout == 1
  end,

  params = {
    { "vector", function(p) return powers_of_two(1, p.x_row_align // p.type.bytes) end }, -- a thread's channels
    { "run", { 1, 2, 4, 6, 8, 12, 16, 24, 32 } }, -- and outputs
    { "chunk", common.chunks },
    { "across", powers_of_two(1, 128) }, -- threads along the channels
    { "down", powers_of_two(1, 256) }, -- and along the length
    { "overlap", common.overlaps },
  },

  constraints = {
    ["the inputs and accumulators fit the registers"] = function(vector, run, chunk, p)
      return (run - 1) * p.stride + (chunk - 1) * p.dilation < 512
        and run * vector + inputs(run, chunk, p) * ceil_div(vector * p.type.bytes, 4) <= 200
    end,
    ["the block has 64 to 256 threads"] = function(across, down)
      return across * down >= 64 and across * down <= 256
    end,
    ["the weights fit shared memory"] = function(vector, across, p, gpu)
      return 4 * vector * across * p.taps <= gpu.max_shared_per_block
    end,
  },

  preferences = {
    ["a block reads whole lines, and has channels for its threads"] = function(vector, across, p)
      return vector * across * p.type.bytes >= min(128, p.cin * p.type.bytes // 2, 16384 // p.taps)
        and vector * across < 2 * p.cin
    end,
    ["inputs serve several taps, if they are near"] = function(run, chunk, p)
      return chunk >= min(p.taps, 4) or p.dilation >= run or p.stride > 4
    end,
  },

  derive = function(c, p)
    return {
      threads = c.across * c.down,
      shared_bytes = 4 * c.vector * c.across * p.taps,
      blocks = p.batch * ceil_div(p.outputs, c.down * c.run) * ceil_div(p.cin, c.vector * c.across),
    }
  end,

  estimate = function(c, p, gpu)
    local reads = ceil_div(p.taps, c.chunk) * inputs(c.run, c.chunk, p) * (COST.read + c.vector)
    local products = c.vector * p.taps * (c.run + 1 + COST.stage_weight / c.down)
    return common.estimate(c, p, gpu, COST.start + products + reads + COST.write * c.run)
  end,

  launch = common.launch,
}
