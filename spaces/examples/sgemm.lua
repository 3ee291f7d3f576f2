-- Your own kernel for a built-in operation: the problem, buffers, reference and baseline come with
-- `op`. Run with: tune gemm --space sgemm.lua
return {
  op = "gemm",
  families = {
    {
      name = "tiled",
      template = "sgemm.cu",
      applies = function(p)
        return p.dtype == "f32" and p.layout == "nn" and largest(p.batch) == 1
      end,
      params = {
        { "tile", { 16, 32, 64 } },
        { "rows", { 1, 2, 4, 8, 16 } },
      },
      constraints = {
        ["the block has 32 to 1,024 threads"] = function(tile, rows)
          return tile * tile // rows >= 32 and tile * tile // rows <= 1024
        end,
      },
      launch = function(c, p)
        return {
          {
            entry = "sgemm",
            grid = { ceil_div(p.m, c.tile), ceil_div(p.n, c.tile) },
            block = { c.tile, c.tile // c.rows },
            args = {
              "a", "b", "c", f32(p.alpha), f32(p.beta), i32(p.m), i32(p.n), i32(p.k),
              i64(p.lda), i64(p.ldb), i64(p.ldc),
            },
          },
        }
      end,
    },
  },
}
