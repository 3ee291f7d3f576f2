-- Writes a space for a T1 file, the JSON in which Kernel Tuner and KTT describe what to tune.
local fault = support("fault")
local meaning = support("python_meaning")
local syntax = support("python_syntax")

local t1 = {}
local Import = {}
Import.__index = Import

local AXES = { "X", "Y", "Z" }
local TYPES = {
  half = "f16", float = "f32", double = "f64", bool = "u8", int8 = "i8", uint8 = "u8", int16 = "i16", uint16 = "u16",
  int32 = "i32", uint32 = "u32", int64 = "i64", uint64 = "u64", int = "i32",
}
local RESERVED = " and break c do else elseif end false family for function goto gpu if in local math max min nil not"
  .. " or p repeat return then true until while "

-- The members that have a counterpart, or that mean nothing to a space.
local KNOWN = {
  file = " General ConfigurationSpace KernelSpecification ",
  kernel = " Language CompilerOptions BenchmarkName KernelName KernelFile GlobalSizeType LocalSize GlobalSize GridDivX"
    .. " GridDivY GridDivZ ProblemSize SharedMemory Stream Arguments ",
}

local function one_line(text)
  return (tostring(text):gsub("%c", " "))
end

function Import:fail(format, ...)
  fault.at({ file = self.path, line = 1 }, format, ...)
end

-- Names something that is not carried over, on stderr and at the top of the space.
function Import:note(format, ...)
  table.insert(self.notes, "-- " .. one_line(format:format(...)) .. ".\n")
  native.warn(self.path .. ": " .. one_line(format:format(...)))
end

function Import:member(object, name, wanted, what)
  local value = type(object) == "table" and object[name]
  return type(value) == wanted and value
    or self:fail("%s needs the %s %s", what, wanted == "table" and "member" or wanted, name)
end

function Import:note_others(object, known)
  for _, name in ipairs(fault.sorted_keys(object)) do
    if not known:find(" " .. name .. " ", 1, true) and (type(object[name]) ~= "table" or next(object[name])) then
      self:note("%s is not carried over", name)
    end
  end
end

-- Returns what `task` makes of the expression's tree; or nil and the reason.
local function attempt(expression, task)
  local ok, result = pcall(function()
    return task(type(expression) == "string" and syntax.parse(expression) or { kind = "constant", value = expression })
  end)
  if not ok and type(result) ~= "table" then
    error(result, 0)
  end
  return ok and result or nil, not ok and result.reason
end

-- In a scope, a parameter is `prefix` and its name; with no prefix there are none. `used` lists those that were.
function Import:scope(prefix)
  local scope = { lists = self.lists, used = {} }
  function scope.name(name, index)
    if name == "ProblemSize" and self.sizes[(tonumber(index) or 0) + 1] then
      scope.used.p = true
      return "p.size_" .. AXES[(index or 0) + 1]:lower(), "number"
    end
    local values = not index and self.lists[name]
    if values and prefix then
      scope.used[name] = true
      return prefix .. name, type(values[1])
    end
    return values and #values == 1 and meaning.literal(values[1]) or nil, values and type(values[1])
  end
  return scope
end

function Import:number(expression, prefix, what)
  local text, reason = attempt(expression, function(tree)
    return meaning.as_number(meaning.lua(tree, self:scope(prefix))).text
  end)
  return text or self:fail("%s cannot be carried over: %s", what, reason)
end

-- ---- The configuration space ----

function Import:read_parameter(parameter)
  local name = self:member(parameter, "Name", "string", "a parameter")
  if not name:find("^[%a_][%w_]*$") or RESERVED:find(" " .. name .. " ", 1, true) or self.lists[name] then
    self:fail('a parameter cannot be named "%s"; rename it here and in the kernel', name)
  end
  local values, reason = parameter.Values, "it is no list of values"
  if type(values) == "string" then
    values, reason = attempt(values, function(tree) return meaning.value(tree, {}) end)
  end
  local texts = {}
  for i, value in ipairs(type(values) == "table" and values or {}) do
    texts[i] = type(value) == type(values[1]) and type(value) ~= "table" and meaning.literal(value)
      or self:fail("the values of %s are not of one plain type", name)
  end
  if #texts == 0 then
    self:fail("the values of %s cannot be carried over: %s", name, reason or "it is no list of values")
  end
  local default = texts[1]
  for i, value in ipairs(values) do
    default = tostring(value):lower() == tostring(parameter.Default):lower() and texts[i] or default
  end
  self.lists[name] = values
  table.insert(self.parameters, { name = name, values = table.concat(texts, ", "), default = default })
end

function Import:constraints(conditions)
  local lines = {}
  for _, condition in ipairs(conditions) do
    local expression, scope = self:member(condition, "Expression", "string", "a condition"), self:scope("")
    local text, reason = attempt(expression, function(tree)
      return meaning.as_boolean(meaning.lua(tree, scope)).text
    end)
    if text then
      lines[#lines + 1] = ("        [%s] = function(%s)\n          return %s\n        end,\n"):format(
        meaning.literal(one_line(expression)), table.concat(fault.sorted_keys(scope.used), ", "), text)
    else
      self:note("The condition %s is left out, because %s", expression, reason)
    end
  end
  return table.concat(lines)
end

-- ---- The kernel ----

function Import:contents(argument, name, role)
  local fill = argument.FillType
  if fill == "Constant" then
    return ", init = " .. self:number(argument.FillValue or 0, nil, "the FillValue of " .. name)
  elseif fill and fill ~= "Random" then
    self:note("%s is filled at random, in place of by its %s", name, fill)
  end
  return fill and role == "out" and ', init = "random"' or ""
end

-- Adds its buffer and any copy into constant memory, and returns the launch's argument.
function Import:argument(argument, position)
  local name = type(argument) == "table" and argument.Name or "argument_" .. position
  local part, lanes = self:member(argument, "Type", "string", "an argument"):match("^(%a+)([234])$")
  local element = TYPES[argument.Type] or TYPES[part]
    or self:fail("%s has the type %s, which no buffer can", name, argument.Type)
  lanes = not TYPES[argument.Type] and lanes
  if argument.MemoryType == "Scalar" and not lanes and element:find("[36][24]") then
    return ("%s(%s)"):format(element, self:number(argument.FillValue, "c.", "the value of " .. name))
  elseif argument.MemoryType ~= "Vector" and argument.MemoryType ~= "Symbol" then
    self:fail("%s is a %s of %s, which no launch can pass", name, argument.MemoryType, argument.Type)
  end
  local written = argument.Output == 1 or argument.Output == true or (argument.AccessType or "ReadOnly") ~= "ReadOnly"
  local role = not written and "in" or argument.AccessType == "WriteOnly" and "out" or "inout"
  local count, quoted = self:number(argument.Size, nil, "the size of " .. name), meaning.literal(name)
  count = lanes and ("%s * (%s)"):format(lanes, count) or count
  table.insert(self.buffers, ('      { name = %s, type = "%s", count = %s, role = "%s"%s },\n'):format(
    quoted, element, count, role, self:contents(argument, name, role)))
  if argument.MemType == "Constant" or argument.MemoryType == "Symbol" then
    table.insert(self.copies, ("          { copy = %s, to = %s, bytes = %d * (%s) },\n"):format(
      quoted, quoted, native.types[element].bytes, count))
  end
  return argument.MemoryType == "Vector" and quoted or nil
end

-- Kernel Tuner divides the problem's size. Without one, the global size counts blocks, or for OpenCL threads.
function Import:dimension(kernel, i)
  local axis, divisors = AXES[i], {}
  local block = self:number((kernel.LocalSize or {})[axis] or 1, "c.", "LocalSize")
  if not self.sizes[1] then
    local global = self:number(self:member(kernel, "GlobalSize", "table", "the kernel")[axis] or 1, "c.", "GlobalSize")
    return kernel.GlobalSizeType == "OpenCL" and ("ceil_div(%s, %s)"):format(global, block) or global, block
  end
  for j, each in ipairs(type(kernel["GridDiv" .. axis]) == "table" and kernel["GridDiv" .. axis] or {}) do
    local text = self:number(each, "c.", "GridDiv" .. axis)
    divisors[j] = text:find(" ") and "(" .. text .. ")" or text
  end
  local divisor = divisors[1] and table.concat(divisors, " * ") or block
  return self.sizes[i] and ("ceil_div(p.size_%s, %s)"):format(axis:lower(), divisor) or "1", block
end

local function joined(list, separator, make)
  local texts = {}
  for i, each in ipairs(list) do
    texts[#texts + 1] = make(each, i)
  end
  return table.concat(texts, separator)
end

local FORM = [[
-- Imported from $file. Candidates are checked against the default configuration.
$notes
return {
  name = $name,
  problem = { $sizes },
  buffers = function(p)
    return {
$buffers    }
  end,
  reference = {
    config = {
$defaults    },
  },
  families = {
    {
      name = "t1",
      template = $template,
      defines = "kernel_tuner",
      options = { $options },
      params = {
$params      },
      constraints = {
$constraints      },
      launch = function(c, p)
        return {
$copies          {
            entry = $entry,
            grid = {
              $grid,
            },
            block = { $block },
            shared = $shared,
            args = { $arguments },
          },
        }
      end,
    },
  },
}
]]

function Import:read_kernel(kernel, folder)
  if kernel.Language ~= "CUDA" then
    self:fail("the kernel's Language is %s, and tune takes only CUDA", kernel.Language)
  end
  self:note_others(kernel, KNOWN.kernel)
  for i, size in ipairs(type(kernel.ProblemSize) == "table" and kernel.ProblemSize or { kernel.ProblemSize }) do
    self.sizes[i] = AXES[i] and self:number(size, nil, "ProblemSize") or self:fail("ProblemSize has over 3 dimensions")
  end
  local file, grid, block = self:member(kernel, "KernelFile", "string", "the kernel"), {}, {}
  if not native.find(self.path, file) then
    self:note("The kernel's file, %s, is not beside the T1 file", file)
  end
  for i in ipairs(AXES) do
    grid[i], block[i] = self:dimension(kernel, i)
  end
  return {
    template = meaning.literal(file:find("^/") and file or folder .. file),
    entry = meaning.literal(self:member(kernel, "KernelName", "string", "the kernel")),
    options = joined(type(kernel.CompilerOptions) == "table" and kernel.CompilerOptions or {}, ", ", function(option)
      local is_taken = not tostring(option):find("^%-[IO]") -- NVRTC always optimises, and a space has `includes`
      return is_taken and meaning.literal(tostring(option)) or self:note("The option %s is left out", option)
    end),
    sizes = joined(self.sizes, ", ", function(size, i) return ("size_%s = %s"):format(AXES[i]:lower(), size) end),
    grid = table.concat(grid, ",\n              "), block = table.concat(block, ", "),
    shared = self:number(kernel.SharedMemory or 0, "c.", "SharedMemory"),
    arguments = joined(self:member(kernel, "Arguments", "table", "the kernel"), ", ", function(argument, i)
      return self:argument(argument, i)
    end),
  }
end

-- `request` has the file's `path` and `contents`, and the `folder` by which the space finds the kernel.
function t1.import(request)
  local self = setmetatable({
    path = request.path, notes = {}, parameters = {}, lists = {}, sizes = {}, buffers = {}, copies = {},
  }, Import)
  local space = self:member(request.contents, "ConfigurationSpace", "table", "a T1 file")
  self:note_others(request.contents, KNOWN.file)
  for _, parameter in ipairs(self:member(space, "TuningParameters", "table", "ConfigurationSpace")) do
    self:read_parameter(parameter)
  end
  local kernel = self:member(request.contents, "KernelSpecification", "table", "a T1 file")
  local parts, general = self:read_kernel(kernel, request.folder), request.contents.General
  local name = tostring(type(general) == "table" and general.BenchmarkName or kernel.KernelName)
  parts.name = meaning.literal((name:gsub("[^%w_]", "_"):gsub("^%d", "_%0"):sub(1, 28):gsub("^gemm$", "t1_%0")
    :gsub("^conv1d$", "t1_%0"):gsub("^stft$", "t1_%0")))
  parts.constraints = self:constraints(type(space.Conditions) == "table" and space.Conditions or {})
  parts.params = joined(self.parameters, "", function(each)
    return ('        { "%s", { %s } },\n'):format(each.name, each.values)
  end)
  parts.defaults = joined(self.parameters, "", function(each)
    return ("      %s = %s,\n"):format(each.name, each.default)
  end)
  parts.file, parts.notes = one_line(request.path:match("[^/]*$")), table.concat(self.notes)
  parts.buffers, parts.copies = table.concat(self.buffers), table.concat(self.copies)
  return (FORM:gsub("%$(%l+)", parts))
end

return t1
