-- It is right for every problem that is complex or has `up`.
local common = include("common.lua")

local COST = { start = 150, term = 12 } -- in instructions

return {
  name = "direct",
  template = "../../templates/conv1d/direct.cu",

  view = function(problem)
    local p = (problem.dtype == "c64" or problem.up > 1) and common.any_view(problem)
    if p then
      local shared_factor = common.gcd(p.up, p.dilation)
      p.period = p.up // shared_factor
      p.inverse = common.inverse(p.dilation // shared_factor, p.period)
    end
    return p or nil
  end,

  params = { { "threads", { 128, 256 } }, { "overlap", common.overlaps } },

  derive = function(c, p)
    return { shared_bytes = 0, blocks = ceil_div(p.batch * p.cout * p.outputs, c.threads) }
  end,

  estimate = function(c, p, gpu)
    return common.estimate(c, p, gpu, COST.start + COST.term * p.group_cin * ceil_div(p.taps, p.period))
  end,

  launch = common.launch,
}
