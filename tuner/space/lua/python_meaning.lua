-- What the trees of python_syntax.lua mean: the value of a constant one, and the Lua for any other.
local syntax = support("python_syntax")

local meaning = {}
local refuse = syntax.refuse

local MAX_LIST = 65534

-- ---- Values ----

local function is_true(value)
  return value ~= false and value ~= 0 and value ~= ""
end

local function number(value)
  return value == true and 1 or value == false and 0 or type(value) == "number" and value
    or refuse("it computes with a %s", type(value) == "table" and "list" or "string")
end

local function list(value)
  return type(value) == "table" and value or refuse("it needs a list in place of %s", value)
end

local function divisor(value)
  return value ~= 0 and value or refuse("it divides by zero")
end

local ARITHMETIC = {
  ["+"] = function(a, b) return a + b end, ["-"] = function(a, b) return a - b end,
  ["*"] = function(a, b) return a * b end, ["/"] = function(a, b) return a / divisor(b) end,
  ["//"] = function(a, b) return a // divisor(b) end, ["%"] = function(a, b) return a % divisor(b) end,
  ["**"] = function(a, b) return math.tointeger(a ^ b) or a ^ b end,
  ["<<"] = function(a, b) return math.floor(a * 2 ^ b) end, [">>"] = function(a, b) return math.floor(a / 2 ^ b) end,
  ["<"] = function(a, b) return a < b end, ["<="] = function(a, b) return a <= b end,
  [">"] = function(a, b) return a > b end, [">="] = function(a, b) return a >= b end,
  ["=="] = function(a, b) return a == b end, ["!="] = function(a, b) return a ~= b end,
}

local function range(first, last, step)
  first, last, step = last and number(first) or 0, number(last or first), divisor(number(step or 1))
  if (last - first) / step > MAX_LIST then
    refuse("it has more than %d values", MAX_LIST)
  end
  local values = {}
  for value = first, last - (step > 0 and 1 or -1), step do
    values[#values + 1] = value
  end
  return values
end

local function extreme(choose)
  return function(first, ...)
    local best
    for _, value in ipairs(type(first) == "table" and first or { first, ... }) do
      best = choose(best or number(value), number(value))
    end
    return best or refuse("it takes the extreme of nothing")
  end
end

local FUNCTIONS = { range = range, list = list, tuple = list, min = extreme(math.min), max = extreme(math.max) }

-- `names` has the values of those that it may use.
function meaning.value(tree, names)
  local kind, operands = tree.kind, {}
  if kind == "comprehension" then
    for _, each in ipairs(list(meaning.value(tree[2], names))) do
      local inner = setmetatable({ [tree.value] = each }, { __index = names })
      if not tree[3] or is_true(meaning.value(tree[3], inner)) then
        operands[#operands + 1] = meaning.value(tree[1], inner)
      end
    end
    return operands
  end
  for i, each in ipairs(tree) do
    operands[i] = meaning.value(each, names)
  end
  local a, b = operands[1], operands[2]
  if kind == "constant" then
    return tree.value
  elseif kind == "name" and names[tree.value] ~= nil then
    return names[tree.value]
  elseif kind == "list" then
    return operands
  elseif kind == "call" and FUNCTIONS[tree.value] then
    return FUNCTIONS[tree.value](table.unpack(operands))
  elseif kind == "negative" or kind == "positive" then
    return kind == "negative" and -number(a) or number(a)
  elseif kind == "+" and type(a) == "table" then
    return table.move(list(b), 1, #b, #a + 1, table.move(a, 1, #a, 1, {}))
  elseif ARITHMETIC[kind] then
    return ARITHMETIC[kind](number(a), number(b))
  elseif kind == "and" or kind == "or" then
    return operands[is_true(a) == (kind == "and") and 2 or 1]
  end
  refuse('it uses "%s"', tree.value or kind)
end

-- ---- Lua ----

-- A piece of Lua has its `text`, its `type`, and the `power` with which its outermost operator binds.
local ATOM, SIGN, COMPARISON = 11, 9, 5
local CALLS = {
  min = "min", max = "max", abs = "math.abs", ceil = "math.ceil", floor = "math.floor", sqrt = "math.sqrt",
}

local function piece(type, power, format, ...)
  return { type = type, power = power, text = format:format(...) }
end

local function within(part, power)
  return part.power >= power and part.text or "(" .. part.text .. ")"
end

function meaning.literal(value)
  return type(value) == "string" and ("%q"):format(value):gsub("\\\n", "\\n") or native.format(value)
end

-- Python's truth is Lua's only for booleans.
function meaning.as_boolean(part)
  return part.type == "boolean" and part
    or piece("boolean", COMPARISON, "%s ~= %s", within(part, COMPARISON + 1), part.type == "string" and '""' or "0")
end

function meaning.as_number(part)
  if part.type == "boolean" then
    return piece("number", ATOM, "(%s and 1 or 0)", within(part, syntax.POWERS["and"]))
  end
  return part.type == "number" and part or refuse("it computes with a %s", part.type)
end

local function binary(operator, a, b)
  local power = syntax.POWERS[operator]
  if operator == "and" or operator == "or" then
    local joined = piece("boolean", power, "%s %s %s", within(meaning.as_boolean(a), power), operator,
      within(meaning.as_boolean(b), power))
    joined.only_truth = a.type ~= "boolean" or b.type ~= "boolean" or a.only_truth or b.only_truth
    return joined
  elseif a.only_truth or b.only_truth then
    refuse('it uses the value of an "and" or an "or" of numbers')
  elseif not (operator == "==" or operator == "!=")
    or a.type ~= b.type and a.type ~= "string" and b.type ~= "string" then
    a, b = meaning.as_number(a), meaning.as_number(b)
  end
  local to_the_left = power ~= COMPARISON and operator ~= "**"
  return piece(power == COMPARISON and "boolean" or "number", power, "%s %s %s",
    within(a, to_the_left and power or power + 1), ({ ["!="] = "~=", ["**"] = "^" })[operator] or operator,
    within(b, power + 1))
end

local function membership(tree, scope)
  local sought, any = meaning.lua(tree[1], scope), nil
  for _, value in ipairs(list(meaning.value(tree[2], {}))) do
    local one = binary("==", sought, meaning.lua({ kind = "constant", value = value }, scope))
    any = any and binary("or", any, one) or one
  end
  return any or piece("boolean", ATOM, "false")
end

-- `scope.name(name, index)` gives the piece for a name. `scope.lists` has the parameters' values, of which
-- min and max may take one alone.
function meaning.lua(tree, scope)
  local kind, parts = tree.kind, {}
  if kind == "call" and #tree == 1 and (tree.value == "min" or tree.value == "max") then
    return meaning.lua({ kind = "constant", value = meaning.value(tree, scope.lists) }, scope)
  elseif kind == "constant" then
    local text = meaning.literal(tree.value)
    return piece(type(tree.value), text:find("^%-") and SIGN or ATOM, "%s", text)
  elseif kind == "name" or kind == "index" then
    local text, type = scope.name(tree.value, tree[1] and meaning.value(tree[1], {}))
    return piece(type, ATOM, "%s", text or refuse('it uses "%s"', tree.value))
  elseif kind == "in" then
    return membership(tree, scope)
  end
  for i, each in ipairs(tree) do
    parts[i] = meaning.lua(each, scope)
  end
  if kind == "not" then
    return piece("boolean", SIGN, "not %s", within(meaning.as_boolean(parts[1]), ATOM))
  elseif kind == "negative" or kind == "positive" then
    return piece("number", SIGN, kind == "negative" and "-%s" or "%s", within(meaning.as_number(parts[1]), ATOM))
  elseif kind == "if" then
    return piece("number", ATOM, "(%s and %s or %s)", within(meaning.as_boolean(parts[1]), COMPARISON),
      within(meaning.as_number(parts[2]), COMPARISON), within(meaning.as_number(parts[3]), COMPARISON))
  elseif kind == "call" and CALLS[tree.value] then
    for i, part in ipairs(parts) do
      parts[i] = meaning.as_number(part).text
    end
    return piece("number", ATOM, "%s(%s)", CALLS[tree.value], table.concat(parts, ", "))
  end
  return syntax.POWERS[kind] and binary(kind, parts[1], parts[2]) or refuse('it uses "%s"', tree.value or kind)
end

return meaning
