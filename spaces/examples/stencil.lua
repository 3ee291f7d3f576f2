-- Tunes a plain .cu file as it stands, and checks it against one of its own configurations.
-- Run with: tune kernel --space stencil.lua --set width=1000 --set height=700
return {
  name = "stencil",
  problem = { width = 8192, height = 4096 },

  buffers = function(p)
    return {
      { name = "smooth", type = "f32", count = p.width * p.height, role = "out" },
      { name = "rough", type = "f32", count = p.width * p.height, role = "in" },
    }
  end,

  work = function(p)
    return { flops = 5 * p.width * p.height, bytes = 8 * p.width * p.height }
  end,

  reference = { config = { block_size_x = 32, block_size_y = 1, rows_per_thread = 1 } },

  families = {
    {
      name = "plain",
      template = "stencil.cu",
      defines = true,
      params = {
        { "block_size_x", range(16, 256, 16) },
        { "block_size_y", powers_of_two(1, 32) },
        { "rows_per_thread", range(1, 8) },
      },
      constraints = {
        ["the block fits the GPU"] = function(block_size_x, block_size_y, gpu)
          return block_size_x * block_size_y <= gpu.max_threads_per_block
        end,
      },
      launch = function(c, p)
        return {
          {
            entry = "stencil",
            grid = { ceil_div(p.width, c.block_size_x), ceil_div(p.height, c.block_size_y * c.rows_per_thread) },
            block = { c.block_size_x, c.block_size_y },
            args = { "smooth", "rough", i32(p.width), i32(p.height) },
          },
        }
      end,
    },
  },
}
