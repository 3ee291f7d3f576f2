// A long filter by overlap-save. A block transforms a stretch of SIZE inputs, multiplies by the filter's
// response, transforms back, and keeps the KEPT outputs that did not wrap around. The filter is real, so
// two stretches go through one complex transform, as its real and imaginary parts.
//
// Thread j holds points j + i * THREADS before and after every pass. So the product needs no exchange
// between the two transforms, and global accesses are coalesced.
#include "../common/fft.cuh"
#include "problem.cuh"

constexpr int SIZE = @(size), POINTS = @(points), THREADS = SIZE / POINTS, KEPT = SIZE - (TAPS - 1) * DILATION;
static_assert(KEPT > 0 && (SIZE + SIZE / POINTS) * sizeof(Complex) == SHARED_BYTES, "the exchange has a gap after each POINTS points");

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

// A block for each channel. The response carries the inverse transform's 1 / SIZE.
extern "C" __global__ void __launch_bounds__(THREADS) respond(PROBLEM_PARAMETERS, const Complex *table, Complex *responses) {
    const Problem problem = PROBLEM;
    await_previous_kernel();
    Complex points[POINTS];
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        const unsigned at = threadIdx.x + i * THREADS;
        const float weight = problem.weight(blockIdx.x, min(at / DILATION, TAPS - 1u));
        points[i] = {at % DILATION == 0 && at / DILATION < TAPS ? weight / SIZE : 0, 0};
    }
    transform(points, table);
#pragma unroll
    for (int i = 0; i < POINTS; i++) responses[(long long)blockIdx.x * SIZE + threadIdx.x + i * THREADS] = points[i];
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) conv1d(PROBLEM_PARAMETERS, const Complex *table, const Complex *responses) {
    const Problem problem = PROBLEM;
    const unsigned per_row = @(per_row);
    const Row row(problem, blockIdx.x / per_row);
    const int first = blockIdx.x % per_row * 2 * KEPT + threadIdx.x; // as if the stride were 1

    // This kernel starts only once `respond` has waited, so the signal is ready though the response may not be.
    const auto input = [&](int at) { return unsigned(at) < unsigned(problem.length) ? to_float(row.x[at]) : 0.0f; };
    Complex points[POINTS];
#pragma unroll
    for (int i = 0; i < POINTS; i++) points[i] = {input(first - PAD + i * THREADS), input(first - PAD + KEPT + i * THREADS)};
    transform(points, table);
    await_previous_kernel();

    // A correlation multiplies by the conjugate response, and the inverse transform is the forward one
    // between two conjugations.
#pragma unroll
    for (int i = 0; i < POINTS; i++) points[i] = conjugate(points[i]) * responses[(long long)row.channel * SIZE + threadIdx.x + i * THREADS];
    transform(points, table);

    const auto output = [&](unsigned at, float sum) {
        if (at % STRIDE == 0 && at / STRIDE < problem.outputs) problem.store(row.y + at / STRIDE, problem.finish(sum, row.channel));
    };
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        if (threadIdx.x + i * THREADS >= KEPT) break;
        output(first + i * THREADS, points[i].x);
        output(first + KEPT + i * THREADS, -points[i].y);
    }
}
