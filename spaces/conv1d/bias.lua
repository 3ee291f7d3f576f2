-- The bias's gradient alone.
local common = include("common.lua")
local sums = include("sums.lua")

return {
  name = "bias",
  template = "../../templates/conv1d/bias.cu",
  view = function(p)
    return p.direction == "bias_grad" and sums.view(p, p.layout == "nlc" and p.cout > 1) or nil
  end,

  params = {
    { "resident", { 1, 2, 3, 4, 6, 8 } }, -- blocks on a multiprocessor, if the sum is long enough
    { "overlap", common.overlaps },
  },

  derive = function(c, p, gpu)
    return sums.derive({ bias_splits = sums.bias_splits(p, c.resident * gpu.multiprocessors) }, p)
  end,

  -- Memory is slow to answer, so the fewer steps a block takes, the better.
  estimate = function(c, p)
    return ceil_div(p.bias_steps, c.bias_splits) + (c.overlap == "off" and 3 or 2)
  end,

  workspace = function(c, p)
    return 4 * c.bias_splits * p.cout
  end,

  launch = function(c, p)
    return {
      sums.step(c, "sum_dy", c.bias_splits * p.bias_stripes, { "dy", workspace(), i32(p.batch), i32(p.outputs) }),
      sums.step(c, "sum_parts", sums.adding_blocks(p), { workspace(), "dbias" }),
    }
  end,
}
