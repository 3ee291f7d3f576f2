-- Errors that name the user's file and line, never a line of these support modules.
local fault = {}

-- The text of each space file that has been read, by path.
fault.sources = {}

local function before(a, b)
  if type(a) ~= type(b) then
    return type(a) < type(b)
  elseif type(a) == "number" or type(a) == "string" then
    return a < b
  end
  return a == false and b == true
end

-- Lua's own order changes from run to run; messages and generated source must not.
function fault.sorted_keys(value)
  local keys = {}
  for key in next, value do
    keys[#keys + 1] = key
  end
  table.sort(keys, before)
  return keys
end

local function is_support(source)
  return source:find("^@builtin:tuner/") or source == "=[C]"
end

-- Fails at the innermost line of a space or template that is running.
function fault.here(format, ...)
  local message = format:format(...)
  for level = 2, 200 do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif not is_support(frame.source) then
      error(("%s:%d: %s"):format(frame.source:sub(2), frame.currentline, message), 0)
    end
  end
  error(message, 0)
end

local function search(place, word)
  local escaped = tostring(word):gsub("%p", "%%%0")
  local number, earlier = 0, nil
  for line in ((fault.sources[place.file] or "") .. "\n"):gmatch("(.-)\n") do
    number = number + 1
    local code = line:gsub("%-%-.*", "")
    if code:find("%f[%w_]" .. escaped .. "%s*=") or code:find("[\"']" .. escaped .. "[\"']") then
      if number >= place.line then
        return { file = place.file, line = number }
      end
      earlier = number
    end
  end
  return { file = place.file, line = earlier or place.line }
end

local found = {} -- each problem asks for the same places again

-- A place is a file and a line. Tables do not remember where they were written, so this finds the
-- first line from `place` on that assigns or quotes `word`, or else any such line, or `place`.
function fault.find(place, word)
  local question = ("%s:%s:%s"):format(place.file, place.line, word)
  found[question] = found[question] or search(place, word)
  return found[question]
end

function fault.place_of(fn, otherwise)
  local info = debug.getinfo(fn, "S")
  return is_support(info.source) and otherwise or { file = info.source:sub(2), line = info.linedefined }
end

function fault.at(place, format, ...)
  error(("%s:%d: %s"):format(place.file, place.line, format:format(...)), 0)
end

-- Checks a table against `fields`, which gives each field's types, as in "string" or
-- "table|function?", where "?" makes it optional.
function fault.check_fields(value, fields, what, place)
  if type(value) ~= "table" then
    fault.at(place, "%s must be a table, not %s", what, type(value))
  end
  local names = fault.sorted_keys(fields)
  for _, name in ipairs(fault.sorted_keys(value)) do
    if not fields[name] then
      local advice = native.advise(tostring(name), names)
      fault.at(fault.find(place, name), '%s has an unknown field "%s"%s', what, name, advice)
    end
  end
  for _, name in ipairs(names) do
    local wanted, actual = fields[name], type(value[name])
    if actual == "nil" and not wanted:find("?", 1, true) then
      fault.at(place, '%s needs the field "%s"', what, name)
    elseif actual ~= "nil" and not wanted:find(actual, 1, true) then
      local types = wanted:gsub("%?", ""):gsub("|", " or a ")
      fault.at(fault.find(place, name), '"%s" of %s must be a %s, not a %s', name, what, types, actual)
    end
  end
end

return fault
