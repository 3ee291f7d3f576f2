-- SGEMM in six steps, each of which removes the limit that the one before meets.
local function applies(p)
  return p.dtype == "f32" and p.layout == "nn" and largest(p.batch) == 1
    and p.bias == 0 and p.residual == 0 and p.activation == "none" and p.experts + p.gate == 1
end

-- `shape` gives the rows and columns of a block's tile, and its threads.
local function rung(name, params, shape)
  return {
    name = name,
    template = "ladder/gemm_" .. name .. ".cu",
    applies = applies,
    params = params,
    launch = function(c, p)
      local rows, columns, threads = shape(c)
      local args = {
        "a", "b", "c", f32(p.alpha), f32(p.beta), i32(p.m), i32(p.n), i32(p.k), i64(p.lda), i64(p.ldb), i64(p.ldc),
      }
      local blocks = ceil_div(p.m, rows) * ceil_div(p.n, columns)
      return { { entry = "gemm", grid = { blocks }, block = { threads }, args = args } }
    end,
  }
end

local function squares(c)
  return c.tile, c.tile, (c.tile // c.side) * (c.tile // c.side)
end

local warps, tile_k = { "warps", { 8, 16, 32 } }, { "tile_k", { 8, 16 } }
local tile, side = { "tile", { 64, 128 } }, { "side", { 4, 8 } }

return {
  op = "gemm",
  prune = false,
  families = {
    rung("naive", { warps }, function(c) return 32, c.warps, 32 * c.warps end),
    rung("coalesced", { warps }, function(c) return c.warps, 32, 32 * c.warps end),
    rung("shared_tiles", { { "tile", { 16, 32 } } }, function(c) return c.tile, c.tile, c.tile * c.tile end),
    rung("thread_columns", { { "tile", { 32, 64 } }, tile_k, { "rows", { 8, 16 } } }, function(c)
      return c.tile, c.tile, c.tile * c.tile // c.rows
    end),
    rung("thread_tiles", { tile, tile_k, side }, squares),
    rung("vectors", { tile, tile_k, side, { "smem_pad", { 0, 4 } } }, squares),
  },
}
