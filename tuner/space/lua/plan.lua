-- Turns the steps that a family's `launch` returns into the text of a plan (docs/plans.md).
local fault = support("fault")
local symbolic = support("symbolic")

local plan = { helpers = {} }
local Argument = {}

local function argument(fields)
  return setmetatable(fields, Argument)
end

for _, kind in ipairs({ "i32", "u32", "i64", "u64" }) do
  plan.helpers[kind] = function(value)
    local whole = symbolic.whole(value) or fault.here("%s needs a whole number, not %s", kind, value)
    return argument({ kind = kind, value = whole })
  end
end

for _, kind in ipairs({ "f32", "f64" }) do
  plan.helpers[kind] = function(value)
    if not symbolic.is_real(value) and not (type(value) == "number" and math.abs(value) < math.huge) then
      fault.here("%s needs a finite number or a float of the problem, not %s", kind, value)
    end
    return argument({ kind = kind, value = value })
  end
end

function plan.helpers.buffer(name, offset)
  return argument({ kind = "pointer", name = name, offset = offset or 0 })
end

function plan.helpers.workspace(offset)
  return plan.helpers.buffer("workspace", offset)
end

function plan.helpers.tensor_map(recipe)
  return argument({ kind = "tensor_map", recipe = recipe })
end

-- string.pack's formats, by element type.
local formats = {
  f32 = "<f", f64 = "<d", i8 = "<i1", u8 = "<I1", i16 = "<i2", u16 = "<I2",
  i32 = "<i4", u32 = "<I4", i64 = "<i8", u64 = "<I8",
}

function plan.helpers.constants(type, values)
  local format = formats[type] or fault.here("constants cannot have the type %s", type)
  local packed = {}
  for i, value in ipairs(values) do
    packed[i] = format:pack(value)
  end
  if #packed == 0 then
    fault.here("constants needs at least one value")
  end
  return argument({ kind = "pointer", bytes = table.concat(packed), offset = 0 })
end

local Writer = {}
Writer.__index = Writer

function Writer:line(...)
  self.lines[#self.lines + 1] = table.concat({ ... }, " ")
end

function Writer:integer(value, what)
  local whole = symbolic.whole(value) or fault.at(self.place, "%s must be a whole number, not %s", what, value)
  return symbolic.is_integer(whole) and whole.text or tostring(whole)
end

function Writer:integers(values, count, what, default)
  if symbolic.whole(values) or type(values) ~= "table" then
    values = { values }
  end
  if #values > count then
    fault.at(self.place, "%s takes at most %d numbers", what, count)
  end
  local words = {}
  for i = 1, count do
    words[i] = self:integer(values[i] or i > 1 and default or nil, what)
  end
  return table.concat(words, " ")
end

function Writer:address(value)
  if type(value) == "string" then
    value = plan.helpers.buffer(value)
  elseif getmetatable(value) ~= Argument or value.kind ~= "pointer" then
    fault.at(self.place, "expected a buffer's name, buffer(...), workspace(...) or constants(...)")
  end
  local name = value.name
  if value.bytes then
    name = "constants" .. #self.tables + 1
    self.tables[#self.tables + 1] = ("table %s %s\n"):format(name, native.hex(value.bytes))
  elseif name == "workspace" and self.workspace_bytes == 0 then
    fault.at(self.place, "a step uses the workspace, but the family's `workspace` asks for none")
  elseif name ~= "workspace" and not self.buffers[name] then
    local advice = native.advise(tostring(name), fault.sorted_keys(self.buffers))
    fault.at(self.place, 'no buffer is named "%s"%s', name, advice)
  end
  return name .. " " .. self:integer(value.offset, "an offset")
end

-- The compiler gives each C++ name its symbol, which then takes the place of the braces.
function Writer:symbol(name)
  if not self.numbers[name] then
    self.names[#self.names + 1] = name
    self.numbers[name] = #self.names
  end
  return "{" .. self.numbers[name] .. "}"
end

function Writer:tensor_map(recipe)
  fault.check_fields(recipe, {
    buffer = "string|table", element_bytes = "number", swizzle = "number?",
    extent = "table", stride = "table?", box = "table", step = "table?", round_to_tf32 = "boolean?",
    l2_fetch = "number?",
  }, "a tensor map", self.place)
  local rank = #recipe.extent
  if recipe.round_to_tf32 and recipe.element_bytes ~= 4 then
    fault.at(self.place, "only elements of 4 bytes can be rounded to tf32")
  end
  self:line(" ", "tensor_map", self:address(recipe.buffer),
    recipe.round_to_tf32 and "tf32" or self:integer(recipe.element_bytes, "element_bytes"),
    self:integer(recipe.swizzle or 0, "swizzle"), self:integer(recipe.l2_fetch or 128, "l2_fetch"), rank,
    self:integers(recipe.extent, rank, "extent"), self:integers(recipe.stride or {}, rank - 1, "stride"),
    self:integers(recipe.box, rank, "box"), self:integers(recipe.step or { 1 }, rank, "step", 1))
end

function Writer:argument(value, position)
  if type(value) ~= "string" and getmetatable(value) ~= Argument then
    fault.at(self.place, "argument %d needs a type, as in i32(...) or f32(...), or a buffer's name", position)
  elseif type(value) == "string" or value.kind == "pointer" then
    self:line(" ", "pointer", self:address(value))
  elseif value.kind == "tensor_map" then
    self:tensor_map(value.recipe)
  elseif value.kind:sub(1, 1) ~= "f" then
    self:line(" ", value.kind, self:integer(value.value, "an argument"))
  else
    self:line(" ", value.kind, symbolic.is_real(value.value) and value.value.text or native.format(value.value))
  end
end

function Writer:launch(step)
  fault.check_fields(step, {
    entry = "string", grid = "table|number", block = "table|number", cluster = "table|number?",
    shared = "number|table?", carveout = "number?", cooperative = "boolean?", programmatic = "boolean?",
    args = "table?",
  }, "a launch", self.place)
  self:line("launch", self:symbol(step.entry), self:integers(step.grid, 3, "grid", 1),
    self:integers(step.block, 3, "block", 1), self:integer(step.shared or 0, "shared"))
  if step.cluster then
    self:line(" ", "cluster", self:integers(step.cluster, 3, "cluster", 1))
  end
  if step.carveout then
    self:line(" ", "carveout", self:integer(step.carveout, "carveout"))
  end
  for _, flag in ipairs({ "cooperative", "programmatic" }) do
    if step[flag] then
      self:line(" ", flag)
    end
  end
  for position = 1, #fault.sorted_keys(step.args or {}) do
    self:argument(step.args[position], position)
  end
end

function Writer:step(step)
  if type(step) == "table" and step.memset then
    local fields = { memset = "string|table", bytes = "number|table", value = "number?" }
    fault.check_fields(step, fields, "a memset", self.place)
    self:line("memset", self:address(step.memset), self:integer(step.bytes, "bytes"),
      self:integer(step.value or 0, "value"))
  elseif type(step) == "table" and step.copy then
    fault.check_fields(step, { copy = "string|table", to = "string", bytes = "number|table" }, "a copy", self.place)
    self:line("copy", self:symbol("&" .. step.to), self:address(step.copy), self:integer(step.bytes, "bytes"))
  else
    self:launch(step)
  end
end

-- One allocation serves every size in the ranges.
local function workspace_of(family, c, p, gpu)
  local need = family.workspace and family.workspace(c, p, gpu) or 0
  local place = family.workspace and fault.place_of(family.workspace, family.place)
  if symbolic.whole(need) or type(need) ~= "table" then
    need = { bytes = need }
  end
  fault.check_fields(need, { bytes = "number|table", zeroed = "number|table?" }, "the workspace", place)
  local function bound(value)
    local whole = symbolic.whole(value) or fault.at(place, "a workspace's size must be a whole number")
    return symbolic.helpers.largest(whole)
  end
  return bound(need.bytes), bound(need.zeroed or 0)
end

-- Returns the plan from its workspace on, the C++ names that it refers to by number,
-- and the place and result of `launch`.
-- `buffers` is the set of the problem's buffers.
function plan.write(family, c, p, gpu, buffers)
  local bytes, zeroed = workspace_of(family, c, p, gpu)
  local writer = setmetatable({
    place = fault.place_of(family.launch, family.place), buffers = buffers, workspace_bytes = bytes,
    lines = {}, tables = {}, names = {}, numbers = {},
  }, Writer)
  local steps = family.launch(c, p, gpu)
  if type(steps) ~= "table" or #steps == 0 then
    fault.at(writer.place, "launch must return a list of steps, as in { { entry = ... } }")
  end
  for _, step in ipairs(steps) do
    writer:step(step)
  end
  local text = ("workspace %d %d\n%s%s\nend\n"):format(bytes, zeroed, table.concat(writer.tables),
    table.concat(writer.lines, "\n"))
  return text, writer.names, writer.place, steps
end

return plan
