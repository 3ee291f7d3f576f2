-- What a space for the user's own kernel declares around its families: the problem, the buffers,
-- the reference and the tolerance.
local fault = support("fault")
local symbolic = support("symbolic")

local harness = {}

local MAX_BUFFERS, MOST_CHECKED = 24, 1 << 20
local ROLES = { ["in"] = true, out = true, inout = true }

local LEAST_SIZE = 100 -- a smaller whole float, such as 1.0, is rarely meant as a size

-- For a float that is a whole number, such as 1e6: a function that says how to make it a size.
function harness.misuse_of(space, name)
  local value = (space.problem or {})[name]
  local whole = math.type(value) == "float" and value >= LEAST_SIZE and math.tointeger(value)
  return whole and function()
    fault.at(fault.find(space.place, name), "%s is a float, which is passed at launch; for a size, write %s = %d",
      name, name, whole)
  end
end

local function warn_unless_plainly_float(space, name, value)
  local place = fault.find(space.place, name)
  if not fault.sources[place.file]:find(("%%f[%%w_]%s%%s*=%%s*%d%%.0"):format(name:gsub("%p", "%%%0"), value)) then
    native.warn(("%s:%d: %s is a float, which selects no winner; write %d for a size, or %d.0 for a float"):format(
      place.file, place.line, name, value, value))
  end
end

function harness.fields(space)
  local fields = {}
  for i, name in ipairs(fault.sorted_keys(space.problem or {})) do
    local value = space.problem[name]
    if type(value) ~= "number" and type(value) ~= "string" then
      fault.at(fault.find(space.place, name), 'the field "%s" must be an integer, a float or a string', name)
    end
    local text = native.format(value)
    if math.type(value) == "float" and not text:find("[.e]") then
      text = text .. ".0"
    end
    if harness.misuse_of(space, name) then
      warn_unless_plainly_float(space, name, value)
    end
    local is_range = type(value) == "string" and value:find("^%d+%.%.%d+$")
    fields[i] = { name = tostring(name), text = text, word = type(value) == "string" and not is_range }
  end
  return fields
end

local function npy_path(space, name, place)
  local path = native.beside(space.file, name)
  return name:find("%.npy$") and path or fault.at(place, '"%s" must be the name of a .npy file', name)
end

local function contents_of(space, init, place)
  if init == "random" then
    return { kind = "random" }
  elseif type(init) == "number" then
    return { kind = "random", low = init, high = init }
  elseif type(init) == "table" then
    fault.check_fields(init, { low = "number", high = "number" }, "a random init", place)
    return { kind = "random", low = init.low, high = init.high }
  elseif type(init) == "function" then
    return { kind = "function" }
  end
  return init and { kind = "file", path = npy_path(space, init, place) } or { kind = "poison" }
end

local function formula(size)
  return symbolic.is_integer(size) and size.text or tostring(size)
end

-- Returns the count, or nil if it is no whole number, and the formula of each dimension.
local function size_of(buffer, place)
  if (buffer.count == nil) == (buffer.shape == nil) then
    fault.at(place, 'the buffer "%s" needs either the field "count" or "shape"', buffer.name)
  end
  local count, formulas = 1, {}
  for i, given in ipairs(buffer.shape or { buffer.count }) do
    local size = symbolic.whole(given)
    if not size or symbolic.helpers.smallest(size) < 1
      or 1.0 * symbolic.helpers.largest(count) * symbolic.helpers.largest(size) > 1 << 44 then
      return nil
    end
    count, formulas[i] = i == 1 and size or count * size, formula(size)
  end
  return count, buffer.shape and formulas
end

local function check_buffer(space, buffer, taken, place)
  fault.check_fields(buffer, {
    name = "string", type = "string", count = "number|table?", shape = "table?", role = "string", align = "number?",
    init = "string|number|table|function?", check = "function?",
  }, "a buffer", place)
  place = fault.find(place, buffer.name)
  local count, shape = size_of(buffer, place)
  local supplied = (space.supplied.inputs or {})[buffer.name]
  if not buffer.name:find("^[%a_][%w_]*$") or buffer.name == "workspace" or taken[buffer.name] then
    fault.at(place, 'a buffer needs a name of its own, not "%s"', buffer.name)
  elseif not ROLES[buffer.role] then
    fault.at(place, 'the role of "%s" must be "in", "out" or "inout"', buffer.name)
  elseif not count then
    fault.at(place, 'the count of "%s" must be a whole number from 1 to 2^44', buffer.name)
  elseif buffer.check and (buffer.role == "in" or symbolic.helpers.largest(count) > MOST_CHECKED) then
    fault.at(place, 'a check is for an output of at most 2^20 elements, which "%s" is not', buffer.name)
  end
  taken[buffer.name] = true
  return {
    name = buffer.name, type = buffer.type, role = buffer.role, align = math.tointeger(buffer.align or 16) or 0,
    count = formula(count), shape = shape,
    -- Its file's text, so that an edit changes the trials' fingerprints.
    check = buffer.check and (fault.sources[fault.place_of(buffer.check, place).file] or ""),
    largest = symbolic.helpers.largest(count), place = place.file .. ":" .. place.line,
    init = supplied and { kind = "file", path = supplied }
      or contents_of(space, buffer.init or buffer.role ~= "out" and "random" or nil, place),
  }
end

local function tolerance_of(space, p)
  local tolerance, place = space.tolerance or {}, fault.find(space.place, "tolerance")
  tolerance = type(tolerance) == "function" and tolerance(p) or tolerance
  tolerance = type(tolerance) == "number" and { relative = tolerance } or tolerance
  fault.check_fields(tolerance, { relative = "number?", absolute = "number?" }, "the tolerance", place)
  for _, bound in pairs(tolerance) do
    if not (bound >= 0 and bound < math.huge) then
      fault.at(place, "a tolerance must be finite and not negative")
    end
  end
  return next(tolerance) and tolerance or nil
end

local function expect_files(space, buffers, place)
  fault.check_fields(space.reference, { files = "table" }, "the reference", place)
  for _, buffer in ipairs(buffers) do
    local init, file = buffer.init, space.reference.files[buffer.name]
    if init.kind == "random" and (not init.low or init.low ~= init.high) then
      fault.at(place, 'files cannot be the reference while "%s" is random: give it an init', buffer.name)
    elseif buffer.role ~= "in" and type(file) ~= "string" then
      fault.at(place, 'the reference needs a file for the output "%s"', buffer.name)
    end
    buffer.expected_path = buffer.role ~= "in" and npy_path(space, file, place) or nil
  end
end

local function config_text(config)
  local pairs = {}
  for i, name in ipairs(fault.sorted_keys(config)) do
    pairs[i] = name .. "=" .. native.format(config[name])
  end
  return table.concat(pairs, ",")
end

-- Returns a description for the tuner, and the buffers as declared.
function harness.describe(space, p)
  local place, declared = fault.place_of(space.buffers, space.place), space.buffers(p)
  if type(declared) ~= "table" or #declared == 0 or #declared > MAX_BUFFERS then
    fault.at(place, "buffers must return a list of 1 to %d buffers", MAX_BUFFERS)
  end
  local result, taken, outputs = { buffers = {}, tolerance = tolerance_of(space, p) }, {}, 0
  for name in pairs(p) do
    taken[name] = true
  end
  for i, buffer in ipairs(declared) do
    result.buffers[i] = check_buffer(space, buffer, taken, place)
    outputs = outputs + (buffer.role == "in" and 0 or 1)
  end
  if outputs == 0 then
    fault.at(place, 'no buffer has the role "out" or "inout"')
  end

  for _, name in ipairs(fault.sorted_keys(space.supplied.inputs or {})) do
    if not taken[name] or rawget(p, name) then
      fault.at(place, '--inputs names "%s", which is no buffer', name)
    end
  end

  local reference = space.reference
  place = fault.find(space.place, "reference")
  result.place = place.file .. ":" .. place.line
  if space.supplied.socket then
    result.reference, result.socket = "socket", space.supplied.socket
  elseif reference == nil then
    result.reference = "missing"
  elseif reference == "none" then
    result.reference = "none"
  elseif type(reference) ~= "table" then
    fault.at(place, 'reference must be a kernel, { config = ... }, { files = ... } or "none"')
  elseif reference.files then
    result.reference = "files"
    expect_files(space, result.buffers, place)
  elseif reference.config then
    fault.check_fields(reference, { config = "table|string" }, "the reference", place)
    result.reference = "config"
    result.config = type(reference.config) == "table" and config_text(reference.config) or reference.config
  else
    result.reference = "kernel"
  end
  for _, buffer in ipairs(result.reference == "none" and result.buffers or {}) do
    if buffer.check then
      fault.at(place, 'the check of "%s" needs a reference', buffer.name)
    end
  end
  return result, declared
end

-- Elements `first` to `first + count - 1` of a buffer with an init function, as packed doubles.
function harness.elements(space, buffer, first, count)
  local packed = {}
  for i = 1, count do
    local value = buffer.init(first + i - 1)
    if type(value) ~= "number" then
      fault.at(fault.place_of(buffer.init, space.place), "init must return a number, not %s", value)
    end
    packed[i] = string.pack("d", value)
  end
  return table.concat(packed)
end

local function as_list(packed)
  local values = {}
  for i = 1, #packed // 8 do
    values[i] = string.unpack("d", packed, 8 * i - 7)
  end
  return values
end

-- Returns nil if the buffer's own check passes, and otherwise why it does not.
function harness.check(space, buffer, got, expected, p)
  local passed, reason = buffer.check(as_list(got), as_list(expected), p)
  if type(passed) ~= "boolean" then
    fault.at(fault.place_of(buffer.check, space.place), "a check must return true or false, not %s", passed)
  end
  return not passed and ("%s fails its check%s"):format(buffer.name, reason and ": " .. tostring(reason) or "") or nil
end

function harness.work(space, p)
  local work = space.work and space.work(p) or {}
  local place = space.work and fault.place_of(space.work, space.place)
  fault.check_fields(work, { flops = "number?", bytes = "number?" }, "work", place)
  return { flops = work.flops or 0, bytes = work.bytes or 0 }
end

return harness
