-- The sum of n floats: two launches, scratch memory sized by the candidate, and a C++ entry name.
-- Run with: tune kernel --space reduce.lua --set n=1000..50000000
return {
  name = "reduce",
  problem = { n = 1 << 26 },

  buffers = function(p)
    return {
      -- Positive values, so that the sum is never close to zero and a relative bound means something.
      { name = "values", type = "f32", count = p.n, role = "in", init = { low = 0, high = 1 } },
      { name = "total", type = "f32", count = 1, role = "out" },
    }
  end,
  tolerance = { relative = 2e-6 },

  work = function(p)
    return { flops = p.n, bytes = 4 * p.n }
  end,

  reference = {
    template = "reduce_reference.cu",
    launch = function(_, p)
      return { { entry = "sum", grid = { 1 }, block = { 1024 }, args = { "values", "total", i64(p.n) } } }
    end,
  },

  families = {
    {
      name = "two_steps",
      template = "reduce.cu",
      params = {
        { "block", { 128, 256, 512, 1024 } },
        { "waves", { 1, 2, 4, 8, 16 } }, -- blocks for each multiprocessor
        { "unroll", { 1, 2, 4, 8 } },
      },
      derive = function(c, p, gpu)
        return { blocks = min(c.waves * gpu.multiprocessors, ceil_div(p.n, c.block)) }
      end,
      workspace = function(c)
        return 4 * c.blocks
      end,
      launch = function(c, p)
        return {
          {
            entry = ("sum<%d>"):format(c.block),
            grid = { c.blocks },
            block = { c.block },
            args = { "values", workspace(), i64(p.n) },
          },
          { entry = "sum<256>", grid = { 1 }, block = { 256 }, args = { workspace(), "total", i64(c.blocks) } },
        }
      end,
    },
  },
}
