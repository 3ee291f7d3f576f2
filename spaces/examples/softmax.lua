-- A space with no reference of its own: softmax.py gives it torch.softmax.
return {
  name = "softmax",
  problem = { rows = 4096, columns = 1000 },
  buffers = function(p)
    return {
      { name = "x", type = "f32", shape = { p.rows, p.columns }, role = "in" },
      { name = "y", type = "f32", shape = { p.rows, p.columns }, role = "out" },
    }
  end,
  work = function(p)
    return { bytes = 8 * p.rows * p.columns }
  end,
  families = {
    {
      name = "registers",
      template = "softmax.cu",
      params = { { "threads", range(32, 1024, 32) } },
      constraints = {
        ["a thread has up to 64 values, and a warp has some"] = function(threads, p)
          return p.columns <= 64 * threads and threads < p.columns + 32
        end,
      },
      launch = function(c, p)
        return { { entry = "softmax", grid = p.rows, block = c.threads, args = { "x", "y" } } }
      end,
    },
  },
}
