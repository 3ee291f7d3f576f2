-- Values that are known only at launch: ranged sizes and arguments. Arithmetic on an integer of
-- this kind builds an expression, with its text for the plan, its code for CUDA, and its bounds.
-- The helpers take ordinary numbers as well, so one space serves constants and ranges.
local fault = support("fault")

local symbolic = {}
local Integer, Real = {}, {}

function symbolic.is_integer(value)
  return getmetatable(value) == Integer
end

function symbolic.is_real(value)
  return getmetatable(value) == Real
end

function symbolic.integer(name, low, high)
  return setmetatable({ text = name, code = name, low = low, high = high }, Integer)
end

-- `misuse` raises the error for one that was probably meant as a size.
function symbolic.real(name, misuse)
  return setmetatable({ text = name, misuse = misuse }, Real)
end

local function suspect(value)
  if symbolic.is_real(value) and value.misuse then
    value.misuse()
  end
end

-- A whole number or an expression; nil for anything else.
function symbolic.whole(value)
  suspect(value)
  return symbolic.is_integer(value) and value or type(value) == "number" and math.tointeger(value) or nil
end

local function lift(value)
  local whole = symbolic.whole(value)
  if not whole then
    fault.here("expected a whole number, not %s", tostring(value))
  end
  return symbolic.is_integer(whole) and whole or symbolic.integer(tostring(whole), whole, whole)
end

-- Each operation is monotonic in both operands, so its bounds are among its corners.
local function operation(apply, text, code, divides)
  return function(a, b)
    if type(a) == "number" and type(b) == "number" and not (divides and b == 0) then
      return apply(a, b)
    end
    a, b = lift(a), lift(b)
    if divides and b.low <= 0 then
      fault.here("a divisor must be positive, and %s may not be", b.text)
    end
    local corners = { apply(a.low, b.low), apply(a.low, b.high), apply(a.high, b.low), apply(a.high, b.high) }
    local low, high = math.min(table.unpack(corners)), math.max(table.unpack(corners))
    local roughly = math.abs(apply(a.high + 0.0, b.high + 0.0))
    if low == high and roughly < 2 ^ 62 then
      return low
    end
    local result = symbolic.integer(text:format(a.text, b.text), low, roughly < 2 ^ 62 and high or 1 << 62)
    local wide = math.max(roughly, -low, divides and a.high + 0.0 + b.high or 0) >= 1 << 31
    -- C rounds a negative quotient the other way.
    result.code = a.code and b.code and not (divides and a.low < 0)
      and code:gsub("[AB]", { A = wide and "(long long)" .. a.code or a.code, B = b.code })
    return result
  end
end

Integer.__add = operation(function(a, b) return a + b end, "(%s+%s)", "(A + B)")
Integer.__sub = operation(function(a, b) return a - b end, "(%s-%s)", "(A - B)")
Integer.__mul = operation(function(a, b) return a * b end, "(%s*%s)", "(A * B)")
Integer.__idiv = operation(function(a, b) return a // b end, "(%s/%s)", "(A / B)", true)
local ceil_div = operation(function(a, b) return -(-a // b) end, "ceil_div(%s,%s)", "((A + B - 1) / B)", true)
local min = operation(math.min, "min(%s,%s)", "(A < B ? A : B)")
local max = operation(math.max, "max(%s,%s)", "(A > B ? A : B)")

function Integer.__unm(value)
  return 0 - value
end

function Integer.__tostring(value)
  return value.code or fault.here("%s divides a number that may be negative", value.text)
end

function Real.__tostring(value)
  return value.text
end

local function forbid(class, events, advice)
  for event in events:gmatch("%S+") do
    class["__" .. event] = function(a, b)
      suspect(a)
      suspect(b)
      fault.here("%s is known only at launch: %s", (getmetatable(a) == class and a or b).text, advice)
    end
  end
end

forbid(Integer, "lt le", "compare smallest(...) or largest(...) of it")
forbid(Integer, "mod", "use divides(divisor, size) in place of %")
forbid(Integer, "div", "use // or ceil_div in place of /")
forbid(Integer, "pow band bor bxor shl shr bnot", "it allows only + - * // ceil_div min max")
forbid(Real, "lt le add sub mul div idiv mod pow unm", "pass it to the kernel and compute there")

for _, class in ipairs({ Integer, Real }) do
  function class.__concat(a, b)
    return tostring(a) .. tostring(b)
  end
end

local function fold(pair)
  return function(result, ...)
    for _, value in ipairs({ ... }) do
      result = pair(result, value)
    end
    return result
  end
end

symbolic.helpers = {
  ceil_div = ceil_div,
  min = fold(min),
  max = fold(max),
  is_range = symbolic.is_integer,
  round_up = function(value, unit)
    return ceil_div(value, unit) * unit
  end,
  smallest = function(value)
    return type(value) == "number" and value or lift(value).low
  end,
  largest = function(value)
    return type(value) == "number" and value or lift(value).high
  end,
  -- Whether it divides every value that the size can take.
  divides = function(divisor, size)
    return divisor == 1 or not symbolic.is_integer(size) and divisor ~= 0 and size % divisor == 0
  end,
}

return symbolic
