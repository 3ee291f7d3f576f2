-- An FIR filter in five steps.
local function applies(p)
  return p.dtype == "f32" and p.cin * p.cout * p.stride * p.dilation == 1 and p.taps <= 4096
    and p.flip == 0 and p.bias == 0 and p.activation == "none"
    and p.direction == "forward" and p.transposed == 0 and p.residual == 0 and p.up == 1
end

local function rung(name, has_constant_taps, runs)
  return {
    name = name,
    template = "ladder/conv1d_" .. name .. ".cu",
    applies = applies,
    params = { { "threads", { 128, 256, 512 } }, { "run", runs or { 1 } } },
    derive = function(c)
      return { span = c.threads * c.run }
    end,
    launch = function(c, p)
      local blocks = p.batch * ceil_div(p.length + (p.pad_left + p.pad_right - p.taps + 1), c.span)
      local steps = has_constant_taps and { { copy = "w", to = "taps", bytes = 4 * p.taps } } or {}
      local args = { "x", "w", "y", i32(p.length) }
      steps[#steps + 1] = { entry = "conv1d", grid = { blocks }, block = { c.threads }, args = args }
      return steps
    end,
  }
end

return {
  op = "conv1d",
  prune = false,
  families = {
    rung("naive"),
    rung("halo"),
    rung("constant_taps", true),
    rung("read_only", true),
    rung("register_tiles", true, { 5, 9, 15 }),
  },
}
