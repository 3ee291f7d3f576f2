-- The weights' gradient of depthwise layers, and of others with few channels in a group.
local common = include("common.lua")
local weights = include("weights.lua")

local MOST_CHANNELS = 4 -- on the smaller side of a group; each reads the other side again
local COST = { start = 100, segment = 40, read = 12, per_tap = 12 } -- in instructions

-- A row that is not aligned starts early.
local function per_row(run, repeats, p)
  return ceil_div(p.narrow.length + (p.narrow.align == 16 and 0 or common.per_vector(p) - 1), 32 * run * repeats)
end

local function warps(chunk, p)
  return p.narrow.channels * p.wide.group * ceil_div(p.taps, chunk)
end

return {
  name = "weights_rows",
  template = "../../templates/conv1d/weights_rows.cu",
  view = weights.view,
  applies = function(p)
    return not p.channels_last and p.stride <= common.MOST_WINDOW_STRIDE and p.elements < 1 << 28
      and min(p.narrow.group, p.wide.group) <= MOST_CHANNELS
  end,

  params = {
    { "run", function(p) return range(common.per_vector(p), 32, common.per_vector(p)) end }, -- a lane's positions
    { "repeats", { 1, 2, 4 } }, -- and how many such runs it reads at once
    { "chunk", common.chunks },
    { "threads", { 64, 128, 256 } },
    { "warps", { 8, 16, 32, 64, 128, 256 } }, -- for each multiprocessor, if the sum is long enough
    { "overlap", common.overlaps },
  },

  constraints = {
    ["the windows fit the registers"] = function(run, repeats, chunk, p)
      return common.window_width(run, chunk, p) <= 512
        and repeats * (run + 4 * common.window_vectors(run, chunk, p)) + chunk <= 200
    end,
  },

  preferences = {
    ["a window serves several taps, if they are near"] = function(run, chunk, p)
      return chunk >= min(p.taps, 8) or p.dilation >= run or p.stride > 4
    end,
    ["a segment is less than twice a row"] = function(run, repeats, p)
      return 32 * run * repeats < 2 * largest(p.narrow.length) or run * repeats == common.per_vector(p)
    end,
  },

  derive = function(c, p, gpu)
    local segments = per_row(c.run, c.repeats, p)
    local splits = weights.splits(p, warps(c.chunk, p), c.warps * gpu.multiprocessors, p.batch * segments)
    return weights.derive({
      per_row = segments, splits = splits, shared_bytes = 0, sums_bias = p.has_narrow_bias,
      blocks = ceil_div(warps(c.chunk, p) * splits, c.threads // 32),
    }, p)
  end,

  estimate = function(c, p, gpu)
    local vectors = c.run // common.per_vector(p) + common.window_vectors(c.run, c.chunk, p)
    local segment = COST.segment + c.repeats * (c.run * c.chunk + COST.read * vectors)
    local segments = ceil_div(largest(p.batch * c.per_row), c.splits)
    return common.estimate(c, p, gpu, COST.start + COST.per_tap * c.chunk + segments * segment)
      + weights.summing_clocks(c, p, gpu)
  end,

  workspace = weights.workspace,
  launch = weights.launch,
}
