-- A matrix transpose in three steps. It has no vendor, so the floor is its yardstick.
local function launch(c, p)
  local blocks = ceil_div(p.rows, 32) * ceil_div(p.columns, 32)
  local args = { "in", "out", i32(p.rows), i32(p.columns) }
  return { { entry = "transpose", grid = { blocks }, block = { 32, c.warps }, args = args } }
end

local function rung(name, template, smem_pad)
  return {
    name = name,
    template = "ladder/transpose_" .. template .. ".cu",
    params = { { "warps", { 2, 4, 8, 16 } } },
    derive = function()
      return { smem_pad = smem_pad }
    end,
    launch = launch,
  }
end

return {
  name = "transpose",
  problem = { rows = 4096, columns = 4096 },
  prune = false,
  buffers = function(p)
    return {
      { name = "in", type = "f32", count = p.rows * p.columns, role = "in" },
      { name = "out", type = "f32", count = p.rows * p.columns, role = "out" },
    }
  end,
  work = function(p)
    return { flops = 0, bytes = 8 * p.rows * p.columns }
  end,
  reference = { config = { family = "uncoalesced", warps = 8 } },
  tolerance = 0,
  families = { rung("uncoalesced", "uncoalesced"), rung("tiled", "tiled", 0), rung("padded", "tiled", 1) },
}
