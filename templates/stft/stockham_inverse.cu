// From a spectrum to a signal in one kernel, for an nfft whose factors are 2, 3, 5 and 7. A frame's threads tangle its bins
// into nfft / 2 complex points as they load them, and take those through the passes of the forward transform: between two
// conjugations, that is the inverse one. The windowed frames then meet in shared memory.
#include "butterflies.cuh"
#include "synthesis.cuh"

constexpr int WIDTH = HALVED && (HOP | WIN | WINDOW_START | PAD) % 2 == 0 ? 2 : 1, EXCHANGE_BYTES = SHARED_BYTES;
static_assert(EXCHANGE_BYTES + Overlaps<WIDTH>::FLOATS * sizeof(float) == @(shared_of(c, p)), "the space counts the same bytes");

// The conjugate of point k of the transform whose real and imaginary parts are the even and the odd samples.
INLINE Complex tangled(const Bins &bins, int k, const Complex *turns) {
    if (!HALVED) return 2 * k < NFFT ? conjugate(bins[k]) : bins[NFFT - k];
    const Complex rising = conjugate(bins[k]), falling = bins[POINTS - k];
    return rising + falling + times_minus_i(__ldg(turns + k) * (rising - falling));
}

// Starts bringing a round's bins into the L2 cache.
INLINE void prefetch(const Problem &problem, unsigned signal, int first_frame) {
    constexpr int PER_LINE = 128 / sizeof(Vector<T, 2>);
    constexpr unsigned ROWS = FRAME_MAJOR ? FRAMES : HALF_BINS, LAST = (FRAME_MAJOR ? HALF_BINS : FRAMES) - 1, LINES = ceil_div(LAST, PER_LINE) + 1;
    for (unsigned i = threadIdx.x; i < ROWS * LINES; i += BLOCK) {
        const int along = min(i % LINES * PER_LINE, LAST);
        const Bins bins(problem, signal, first_frame + (FRAME_MAJOR ? i / LINES : along));
        if (bins.exists) prefetch_line(problem.spectrum + bins.first + (FRAME_MAJOR ? along : i / LINES) * bins.step);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK, @(resident)) stft(PROBLEM_PARAMETERS, const Complex *__restrict__ table) {
    extern __shared__ __align__(16) unsigned char shared[];
    Complex *const exchange = reinterpret_cast<Complex *>(shared);
    const Problem problem = PROBLEM;
    const Overlaps<WIDTH> overlaps(problem, reinterpret_cast<float *>(shared + EXCHANGE_BYTES), blockIdx.x);

#pragma unroll 1
    for (int round = 0; overlaps.has(round); round++) {
        const Bins bins(problem, overlaps.signal, overlaps.frame_of(round) + own_frame());
        //% for i, pass in ipairs(passes) do
        Butterflies<@(pass.radix), @(pass.span), false> pass@(i);
        //%   if i == 1 then
        pass1.fill([&](Complex, int j, int step) { return tangled(bins, j + step, table + @(turns)); });
        if (@(prefetch) && overlaps.has(round + 1)) prefetch(problem, overlaps.signal, overlaps.frame_of(round + 1));
        //%   else
        pass@(i).read<@(passes[i - 1].stride), @(passes[i - 1].gap)>(exchange);
        //%   end
        pass@(i).transform(table + @(pass.table));
        //%   if i == #passes then
        pass@(i).fill([](Complex point, int, int) { return conjugate(point); });
        pass@(i).apply_window(window);
        //%   end
        __syncthreads(); // what is written next replaces what was read
        pass@(i).write<@(pass.stride), @(pass.gap)>(exchange);
        __syncthreads();

        //% end
        overlaps.add(round, [&](int frame, int i) {
            return vector_at<WIDTH>(reinterpret_cast<const float *>(exchange + frame * @(passes[#passes].stride)) + (HALVED ? 1 : 2) * (WINDOW_START + i));
        });
    }
}
