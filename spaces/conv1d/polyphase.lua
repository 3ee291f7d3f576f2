-- Interpolating filters: transposed layers and gradients with a stride, where a group has one input channel.
local common = include("common.lua")

local COST = { start = 80, read = 12, per_tap = 2, per_output = 8 } -- in instructions

local function inputs(run, p)
  return run + (p.span - 1) // p.phases
end

-- A warp takes a segment of one row.
local function per_row(run, repeats, p)
  return ceil_div(p.outputs + p.pad_left % p.phases, 32 * run * repeats * p.phases)
end

local function shared_bytes(run, threads, p)
  return 4 * threads * (run * p.phases | 1)
end

return {
  name = "polyphase",
  template = "../../templates/conv1d/polyphase.cu",
  view = common.view,
  applies = function(p)
    return p.phases > 1 and p.phases <= 16 and p.group_cin == 1 and not p.channels_last
      and p.taps <= 512 and inputs(0, p) <= 64
  end,

  params = {
    { "run", function(p) return range(common.per_vector(p), 16, common.per_vector(p)) end }, -- a thread's inputs
    { "repeats", { 1, 2, 4 } }, -- and how many such runs it takes
    { "threads", { 64, 128, 256 } },
    { "overlap", common.overlaps },
  },

  constraints = {
    ["the windows and accumulators fit the registers"] = function(run, repeats, p)
      return run * p.phases + repeats * (inputs(run, p) * p.type.bytes // 4 + 8) <= 200
    end,
    ["segments are counted in 31 bits"] = function(run, repeats, p)
      return 1.0 * largest(p.batch) * p.cout * largest(per_row(run, repeats, p)) < 2 ^ 31
    end,
    ["shared memory fits"] = function(run, threads, p, gpu)
      return shared_bytes(run, threads, p) <= gpu.max_shared_per_block
    end,
  },

  preferences = {
    ["the unrolled loop fits the instruction cache"] = function(run, repeats, p)
      return run * repeats * p.taps <= 2048 or run * repeats == common.per_vector(p)
    end,
  },

  derive = function(c, p)
    local segments = per_row(c.run, c.repeats, p)
    return {
      per_row = segments,
      shared_bytes = shared_bytes(c.run, c.threads, p),
      blocks = ceil_div(p.batch * p.cout * segments, c.threads // 32),
    }
  end,

  estimate = function(c, p, gpu)
    local reads = COST.read * (inputs(c.run, p) // common.per_vector(p) + 1)
    local each = reads + c.run * (p.taps + COST.per_output * p.phases)
    return common.estimate(c, p, gpu, COST.start + COST.per_tap * p.taps + c.repeats * each)
  end,

  launch = common.launch,
}
