-- Radix plans and tables for templates/common/fft.cuh. A table is a flat list of real and imaginary
-- parts.
local fft = {}

function fft.is_smooth(n)
  for _, prime in ipairs({ 2, 3, 5, 7 }) do
    while n % prime == 0 do
      n = n // prime
    end
  end
  return n == 1
end

-- Appends exp(-2 pi i k / n).
function fft.add_root(values, k, n)
  local angle = -2 * math.pi * (k % n) / n
  values[#values + 1], values[#values + 2] = math.cos(angle), math.sin(angle)
end

-- Each pass's radix, span and place in the table; and the table's length. A radix of 1 is no pass.
function fft.passes(radices)
  local passes, span, length = {}, 1, 0
  for _, radix in ipairs(radices) do
    if radix > 1 then
      passes[#passes + 1] = { radix = radix, span = span, table = length }
      length, span = length + (radix - 1) * span, span * radix
    end
  end
  return passes, length
end

function fft.twiddles(passes)
  local values = {}
  for _, pass in ipairs(passes) do
    for r = 1, pass.radix - 1 do
      for j = 0, pass.span - 1 do
        fft.add_root(values, r * j, pass.span * pass.radix)
      end
    end
  end
  return values
end

-- The same passes in Lua's doubles, for tables that are themselves transforms.
function fft.transform(values, passes)
  local n, roots = #values // 2, {}
  for k = 0, n - 1 do
    fft.add_root(roots, k, n)
  end
  for _, pass in ipairs(passes) do
    local count, length, result = n // pass.radix, pass.span * pass.radix, {}
    for i = 0, n - 1 do
      local j, step = i // length * pass.span + i % pass.span, i % length * (n // length)
      local real, imaginary = 0, 0
      for r = 0, pass.radix - 1 do
        local from, root = 2 * (j + r * count), 2 * (r * step % n)
        real = real + values[from + 1] * roots[root + 1] - values[from + 2] * roots[root + 2]
        imaginary = imaginary + values[from + 1] * roots[root + 2] + values[from + 2] * roots[root + 1]
      end
      result[2 * i + 1], result[2 * i + 2] = real, imaginary
    end
    values = result
  end
  return values
end

return fft
