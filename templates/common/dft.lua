-- Writes a small DFT as straight-line CUDA, for fft.cuh. Each function takes the names of its inputs,
-- adds the arithmetic to `statements`, and returns the names of its outputs.
local statements

local function let(format, ...)
  local name = "t" .. #statements + 1
  statements[#statements + 1] = ("const Complex %s = %s;"):format(name, format:format(...))
  return name
end

local function literal(value)
  return ("%#.9gf"):format(value)
end

-- Multiplies by exp(-2 pi i k / n). Quarter turns are free, and eighths take two products.
local function rotate(x, k, n)
  if 4 * k >= n then
    return rotate(("times_minus_i(%s)"):format(x), 4 * k - n, 4 * n)
  elseif k == 0 then
    return x
  elseif 8 * k == n then
    return let("%s * (%s + times_minus_i(%s))", literal(math.sqrt(0.5)), x, x)
  end
  local angle = -2 * math.pi * k / n
  return let("%s * Complex{%s, %s}", x, literal(math.cos(angle)), literal(math.sin(angle)))
end

-- Outputs k and n - k share the sums and differences of inputs j and n - j.
local function odd_prime(x)
  local n, sums, differences, y = #x, {}, {}, {}
  for j = 1, n // 2 do
    sums[j] = let("%s + %s", x[j + 1], x[n - j + 1])
    differences[j] = let("%s - %s", x[j + 1], x[n - j + 1])
  end
  y[1] = let("%s + %s", x[1], table.concat(sums, " + "))
  for k = 1, n // 2 do
    local cosines, sines = {}, {}
    for j = 1, n // 2 do
      cosines[j] = literal(math.cos(2 * math.pi * j * k / n)) .. " * " .. sums[j]
      sines[j] = literal(math.sin(2 * math.pi * j * k / n)) .. " * " .. differences[j]
    end
    local even = let("%s + %s", x[1], table.concat(cosines, " + "))
    local odd = let("times_minus_i(%s)", table.concat(sines, " + "))
    y[k + 1], y[n - k + 1] = let("%s + %s", even, odd), let("%s - %s", even, odd)
  end
  return y
end

-- n = a * b. Coprime factors need no rotations, only another order (Good and Thomas).
local function split(n)
  local prime = 2
  while n % prime ~= 0 do
    prime = prime + 1
  end
  local power = prime
  while n % (power * prime) == 0 do
    power = power * prime
  end
  if power < n then
    return power, true
  end
  return prime == 2 and n > 4 and 4 or prime, false
end

local function transform(x)
  local n = #x
  local a, coprime = split(n)
  if n == 2 then
    return { let("%s + %s", x[1], x[2]), let("%s - %s", x[1], x[2]) }
  end
  if a == n then
    return odd_prime(x)
  end
  local b, inner, y = n // a, {}, {}
  for i = 0, a - 1 do
    local part = {}
    for j = 0, b - 1 do
      part[j + 1] = x[(a * j + (coprime and b * i or i)) % n + 1]
    end
    inner[i] = transform(part)
  end
  for j = 0, b - 1 do
    local part = {}
    for i = 0, a - 1 do
      part[i + 1] = rotate(inner[i][j + 1], coprime and 0 or i * j, n)
    end
    local outer = transform(part)
    for i = 0, a - 1 do
      y[j + b * i + 1] = outer[(coprime and (j + b * i) % a or i) + 1]
    end
  end
  return y
end

-- Returns the statements that transform `Complex v[n]` in place.
return function(n)
  statements = {}
  local x = {}
  for i = 1, n do
    x[i] = let("v[%d]", i - 1)
  end
  for i, name in ipairs(transform(x)) do
    statements[#statements + 1] = ("v[%d] = %s;"):format(i - 1, name)
  end
  return statements
end
