// What the overlap-save families share. They transform a stretch of inputs, multiply by the filter's response, transform
// back, and keep the outputs that did not wrap around. A real filter lets two stretches of a real signal go through one
// complex transform, as its real and imaginary parts.
//
// A block transforms SIZE points. Thread j holds points j + i * THREADS before and after every pass. So the product needs no
// exchange between the two transforms, and global accesses are coalesced.
// Reads: size, points, passes, twiddles, per_row, p.complex.
#pragma once
#include "../common/fft.cuh"
#include "problem.cuh"

constexpr int SIZE = @(size), POINTS = @(points), THREADS = SIZE / POINTS;
static_assert((SIZE + SIZE / POINTS) * sizeof(Complex) == SHARED_BYTES, "the exchange has a gap after each POINTS points");

//% for _, pass in ipairs(passes) do
//%   define_dft(pass.radix)
//% end
// The first pass writes with a stride of its radix, which a gap spreads over the banks.
template <int RADIX, int SPAN> INLINE void run_pass(Complex (&points)[POINTS], const Complex *table, Complex *exchange) {
    typedef Pass<SIZE, RADIX, SPAN> Step;
    constexpr int EACH = POINTS / RADIX;
    constexpr bool LAST = SPAN * RADIX == SIZE;
    Complex v[EACH][RADIX];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        if constexpr (SPAN > 1) Step::template read<SPAN == POINTS>(v[i], exchange, threadIdx.x + i * THREADS);
#pragma unroll
        for (int r = 0; r < RADIX && SPAN == 1; r++) v[i][r] = points[i + r * EACH];
        Step::template twiddle<@(twiddles == "products")>(v[i], table, threadIdx.x + i * THREADS);
        dft(v[i]);
#pragma unroll
        for (int r = 0; r < RADIX && LAST; r++) points[i + r * EACH] = v[i][r];
    }
    if constexpr (!LAST) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < EACH; i++) Step::template write<SPAN == 1>(v[i], exchange, threadIdx.x + i * THREADS);
        __syncthreads();
    }
}

INLINE void transform(Complex (&points)[POINTS], const Complex *table) {
    extern __shared__ __align__(16) unsigned char shared[];
    //% for _, pass in ipairs(passes) do
    run_pass<@(pass.radix), @(pass.span)>(points, table + @(pass.table), reinterpret_cast<Complex *>(shared));
    //% end
}

// A correlation multiplies by the conjugate response, and the inverse transform is the forward one between two conjugations.
// This leaves out the last of those.
INLINE void correlate(Complex (&points)[POINTS], const Complex *response, const Complex *table) {
#pragma unroll
    for (int i = 0; i < POINTS; i++) points[i] = conjugate(points[i]) * response[threadIdx.x + i * THREADS];
    transform(points, table);
}

// The points of one whole transform of a row, which has LENGTH of them.
template <int LENGTH> struct Stretch {
    static constexpr int KEPT = LENGTH - (TAPS - 1) * DILATION, TOGETHER = @(p.complex and 1 or 2);
    static_assert(KEPT > 0, "the filter is shorter than the transform");
    const Problem &problem;
    Row row;
    int first;

    // Points are counted from the thread's `own`, so that each address is the first plus a constant.
    INLINE Stretch(const Problem &problem, unsigned number, unsigned per_row, int own = 0)
        : problem(problem), row(problem, number / per_row), first(number % per_row * (TOGETHER * KEPT) + own) {}

    INLINE Sum input(int at) const { return unsigned(at) < unsigned(problem.length) ? widened(row.x[at]) : Sum{}; }

    INLINE void output(unsigned at, Sum sum) const {
        if (at % STRIDE == 0 && at / STRIDE < problem.outputs) problem.store(row.y + at / STRIDE, problem.finish(sum, row.channel));
    }

    // Only the first KEPT points may be written.
    //% if p.complex then
    INLINE Complex read(int i) const { return input(first - PAD + i); }
    INLINE void write(int i, Complex point) const { output(first + i, conjugate(point)); }
    //% else
    INLINE Complex read(int i) const { return {input(first - PAD + i), input(first - PAD + KEPT + i)}; }
    INLINE void write(int i, Complex point) const { output(first + i, point.x), output(first + KEPT + i, -point.y); }
    //% end

    // What the response is the transform of. It carries the inverse transform's 1 / LENGTH.
    static INLINE Complex filter(const Problem &problem, int channel, unsigned i) {
        const Weight weight = problem.weight(channel, min(i / DILATION, TAPS - 1u));
        const Complex point = @(p.weight_parts == 2 and "1.0f / LENGTH * conjugate(weight)" or "{weight / LENGTH, 0}");
        return i % DILATION == 0 && i / DILATION < TAPS ? point : Complex{};
    }
};
