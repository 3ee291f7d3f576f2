-- What spaces and templates may use: Lua's pure functions, our helpers, and `include`.
local fault = support("fault")

local sandbox = {}

-- The file that returned each included table, which is where a family's template is looked for.
sandbox.origins = {}

local function copy(source)
  local result = {}
  for key, value in pairs(source) do
    result[key] = value
  end
  return result
end

local globals = {
  assert = assert, error = error, ipairs = ipairs, next = next, pcall = pcall, rawequal = rawequal,
  rawget = rawget, rawlen = rawlen, select = select, tonumber = tonumber,
  tostring = tostring, type = type, math = copy(math), string = copy(string), table = copy(table),
  types = native.types,
}
globals.string.dump = nil
math.randomseed(0)

for _, module in ipairs({ "symbolic", "plan" }) do
  for name, helper in pairs(support(module).helpers) do
    globals[name] = helper
  end
end

function globals.pairs(value)
  local keys, position = fault.sorted_keys(value), 0
  return function()
    position = position + 1
    if position <= #keys then
      return keys[position], value[keys[position]]
    end
  end
end

-- A finaliser would run outside the time limit.
function globals.setmetatable(value, class)
  if type(class) == "table" and rawget(class, "__gc") ~= nil then
    fault.here("__gc is not allowed")
  end
  return setmetatable(value, class)
end

-- Standard output is for results.
function globals.print(...)
  local words = table.pack(...)
  for i = 1, words.n do
    words[i] = tostring(words[i])
  end
  native.print(table.concat(words, "\t"))
end

function globals.range(first, last, step)
  local values = {}
  for value = first, last, step or 1 do
    values[#values + 1] = value
  end
  return values
end

function globals.powers_of_two(first, last)
  local values = {}
  for exponent = 0, 62 do
    if 1 << exponent >= first and 1 << exponent <= last then
      values[#values + 1] = 1 << exponent
    end
  end
  return values
end

-- Makes reading a missing field an error, where it would otherwise be a silent nil.
function sandbox.strict(fields, what, inherited)
  return setmetatable(fields, {
    __index = function(_, name)
      if inherited and inherited[name] ~= nil then
        return inherited[name]
      end
      local names, more = fault.sorted_keys(fields), fault.sorted_keys(inherited or {})
      table.move(more, 1, #more, #names + 1, names)
      fault.here('%s "%s"%s', what, name, native.advise(tostring(name), names))
    end,
  })
end

function sandbox.environment(names)
  return sandbox.strict(names, "unknown name", globals)
end

local results, RUNNING = {}, {}

local function note_origin(value, path)
  if type(value) == "table" and not sandbox.origins[value] then
    sandbox.origins[value] = path
    local families = rawget(value, "families")
    for _, member in ipairs(type(families) == "table" and families or value) do
      note_origin(member, path)
    end
  end
end

local function include_from(path, name)
  local found = tostring(name):find("%.lua$") and native.find(path, name)
  return sandbox.run(found or fault.here('cannot include "%s": no such Lua file', name))
end

-- `include` for templates, where that word could be taken for the directive.
function globals.include_lua(name)
  return include_from(debug.getinfo(2, "S").source:sub(2), name)
end

-- Runs a space file once, and returns what it returned.
function sandbox.run(path)
  if results[path] == RUNNING then
    fault.here("%s includes itself", path)
  elseif results[path] == nil then
    results[path] = RUNNING
    local function include(name)
      return include_from(path, name)
    end
    fault.sources[path] = native.read(path)
    local chunk, message = load(fault.sources[path], "@" .. path, "t", sandbox.environment({ include = include }))
    results[path] = (chunk or error(message, 0))() or false
    note_origin(results[path], path)
  end
  return results[path]
end

return sandbox
