// Complex arithmetic, generated DFT codelets, and the passes of a Stockham FFT.
#pragma once
#include "basics.cuh"

typedef float2 Complex;

INLINE Complex operator+(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }
INLINE Complex operator*(float a, Complex b) { return {a * b.x, a * b.y}; }
INLINE Complex operator*(Complex a, Complex b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
INLINE Complex conjugate(Complex a) { return {a.x, -a.y}; }
INLINE Complex times_minus_i(Complex a) { return {a.y, -a.x}; }

// By value, because choosing between two array elements would move the array out of registers.
INLINE Complex either(bool first, Complex a, Complex b) { return {first ? a.x : b.x, first ? a.y : b.y}; }

//% -- define_dft(n) writes dft(Complex (&)[n]) as straight-line code. Each function below takes the
//% -- names of its inputs, emits the arithmetic, and returns the names of its outputs.
//% local defined, temporaries = {}, 0
//%
//% local function let(format, ...)
//%   temporaries = temporaries + 1
    const Complex t@(temporaries) = @(format:format(...));
//%   return "t" .. temporaries
//% end
//%
//% local function literal(value)
//%   return ("%#.9gf"):format(value)
//% end
//%
//% -- Multiplies by exp(-2 pi i k / n). Quarter turns are free, and eighths take two products.
//% local function rotate(x, k, n)
//%   if 4 * k >= n then
//%     return rotate(("times_minus_i(%s)"):format(x), 4 * k - n, 4 * n)
//%   elseif k == 0 then
//%     return x
//%   elseif 8 * k == n then
//%     return let("%s * (%s + times_minus_i(%s))", literal(math.sqrt(0.5)), x, x)
//%   end
//%   local angle = -2 * math.pi * k / n
//%   return let("%s * Complex{%s, %s}", x, literal(math.cos(angle)), literal(math.sin(angle)))
//% end
//%
//% -- Outputs k and n - k share the sums and differences of inputs j and n - j.
//% local function odd_prime(x)
//%   local n, sums, differences, y = #x, {}, {}, {}
//%   for j = 1, n // 2 do
//%     sums[j] = let("%s + %s", x[j + 1], x[n - j + 1])
//%     differences[j] = let("%s - %s", x[j + 1], x[n - j + 1])
//%   end
//%   y[1] = let("%s + %s", x[1], table.concat(sums, " + "))
//%   for k = 1, n // 2 do
//%     local cosines, sines = {}, {}
//%     for j = 1, n // 2 do
//%       cosines[j] = literal(math.cos(2 * math.pi * j * k / n)) .. " * " .. sums[j]
//%       sines[j] = literal(math.sin(2 * math.pi * j * k / n)) .. " * " .. differences[j]
//%     end
//%     local even = let("%s + %s", x[1], table.concat(cosines, " + "))
//%     local odd = let("times_minus_i(%s)", table.concat(sines, " + "))
//%     y[k + 1], y[n - k + 1] = let("%s + %s", even, odd), let("%s - %s", even, odd)
//%   end
//%   return y
//% end
//%
//% -- n = a * b. Coprime factors need no rotations, only another order (Good and Thomas).
//% local function split(n)
//%   local prime = 2
//%   while n % prime ~= 0 do prime = prime + 1 end
//%   local power = prime
//%   while n % (power * prime) == 0 do power = power * prime end
//%   if power < n then return power, true end
//%   return prime == 2 and n > 4 and 4 or prime, false
//% end
//%
//% local function transform(x)
//%   local n = #x
//%   local a, coprime = split(n)
//%   if n == 2 then return { let("%s + %s", x[1], x[2]), let("%s - %s", x[1], x[2]) } end
//%   if a == n then return odd_prime(x) end
//%   local b, inner, y = n // a, {}, {}
//%   for i = 0, a - 1 do
//%     local part = {}
//%     for j = 0, b - 1 do part[j + 1] = x[(a * j + (coprime and b * i or i)) % n + 1] end
//%     inner[i] = transform(part)
//%   end
//%   for j = 0, b - 1 do
//%     local part = {}
//%     for i = 0, a - 1 do part[i + 1] = rotate(inner[i][j + 1], coprime and 0 or i * j, n) end
//%     local outer = transform(part)
//%     for i = 0, a - 1 do y[j + b * i + 1] = outer[(coprime and (j + b * i) % a or i) + 1] end
//%   end
//%   return y
//% end
//%
//% function define_dft(n)
//%   if defined[n] then return end
//%   defined[n], temporaries = true, 0
INLINE void dft(Complex (&v)[@(n)]) {
//%   local x = {}
//%   for i = 1, n do x[i] = let("v[%d]", i - 1) end
//%   for i, name in ipairs(transform(x)) do
    v[@(i - 1)] = @(name);
//%   end
}

//% end
// One pass of an FFT of N points, which joins RADIX transforms of SPAN points into one. Butterfly j
// reads points j + r * COUNT, so neighbouring butterflies read neighbouring points in every pass,
// and the last pass leaves the result in order.
template <int N, int RADIX, int SPAN> struct Pass {
    static constexpr int COUNT = N / RADIX;

    // GAP points of padding follow each transform that a pass writes, to spread it over the banks.
    template <int GAP> static INLINE void read(Complex (&v)[RADIX], const Complex *points, unsigned j) {
        points += j + j / SPAN * GAP;
#pragma unroll
        for (int r = 0; r < RADIX; r++) v[r] = points[r * (COUNT + COUNT / SPAN * GAP)];
    }

    template <int GAP> static INLINE void write(const Complex (&v)[RADIX], Complex *points, unsigned j) {
        points += j / SPAN * (SPAN * RADIX + GAP) + j % SPAN;
#pragma unroll
        for (int r = 0; r < RADIX; r++) points[r * SPAN] = v[r];
    }

    // Row r - 1 of the table has exp(-2 pi i r j / (SPAN * RADIX)) for each j below SPAN. With
    // PRODUCTS, only the rows of powers of four are read, which trades loads for arithmetic.
    template <bool PRODUCTS> static INLINE void twiddle(Complex (&v)[RADIX], const Complex *table, unsigned j) {
        if constexpr (SPAN > 1) {
            Complex w[RADIX];
            table += j % SPAN;
#pragma unroll
            for (int r = 1; r < RADIX; r++) {
                const int part = r & (r - 1) ? r & (r - 1) : r & 0x2a ? r / 2 : 0;
                w[r] = PRODUCTS && part ? w[part] * w[r - part] : __ldg(table + (r - 1) * SPAN);
                v[r] = v[r] * w[r];
            }
        }
    }
};
