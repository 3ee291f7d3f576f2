// A whole STFT in one kernel, for an nfft whose factors are 2, 3, 5 and 7. THREADS threads share a
// frame. They window its samples as they load them, as nfft / 2 complex points, and take them
// through the passes of an FFT: each pass in registers, with shared memory between passes. Then the
// block untangles the real signal's bins from those points and stores them. An odd nfft cannot be
// halved, and goes through as nfft points with no imaginary part.
#include "problem.cuh"

constexpr int POINTS = @(points), THREADS = @(threads);
constexpr bool HALVED = POINTS < NFFT, PRODUCTS = @(twiddles == "products");

//% for _, pass in ipairs(passes) do
//%   define_dft(pass.radix)
//% end
// A thread's butterflies in one pass.
template <int RADIX, int SPAN> struct Butterflies : Pass<POINTS, RADIX, SPAN> {
    typedef Pass<POINTS, RADIX, SPAN> Base;
    static constexpr int MINE = ceil_div(Base::COUNT, THREADS);
    Complex points[MINE][RADIX];

    template <typename Work> INLINE void each(Work work) {
#pragma unroll
        for (int i = 0; i < MINE; i++) {
            const unsigned j = i * THREADS + threadIdx.x % THREADS;
            if ((i + 1) * THREADS <= Base::COUNT || j < Base::COUNT) work(points[i], j);
        }
    }

    // Sets each point from its position in the frame.
    template <typename Point> INLINE void fill(Point point) {
        each([&](Complex (&v)[RADIX], unsigned j) {
#pragma unroll
            for (int r = 0; r < RADIX; r++) v[r] = point(v[r], j, r * Base::COUNT);
        });
    }

    INLINE void load(const Problem &problem, const Frame &frame) {
        const float *samples = frame.signal + frame.start;
        if (!HALVED)
            fill([&](Complex, int j, int step) { return Complex{frame.sample(j + step), 0}; });
        else if (!frame.is_inside())
            fill([&](Complex, int j, int step) { return Complex{frame.sample(2 * (j + step)), frame.sample(2 * (j + step) + 1)}; });
        else if ((unsigned long long)samples % sizeof(Complex) == 0)
            fill([&](Complex, int j, int step) { return __ldg(reinterpret_cast<const Complex *>(samples) + j + step); });
        else
            fill([&](Complex, int j, int step) { return Complex{__ldg(samples + 2 * j + 2 * step), __ldg(samples + 2 * j + 2 * step + 1)}; });

        fill([&](Complex point, int j, int step) {
            if (!HALVED) return Complex{point.x * window_at(problem, j + step), 0};
            Complex weights = {0, 0};
            if (WINDOW_START % 2 != 0 || WIN % 2 != 0)
                weights = {window_at(problem, 2 * (j + step)), window_at(problem, 2 * (j + step) + 1)};
            else if (WIN == NFFT || unsigned(j + step - WINDOW_START / 2) < WIN / 2)
                weights = __ldg(reinterpret_cast<const Complex *>(problem.window) + j + (step - WINDOW_START / 2));
            return Complex{point.x * weights.x, point.y * weights.y};
        });
    }

    // In shared memory, frames are STRIDE points apart.
    template <int STRIDE, int GAP> INLINE void read(const Complex *exchange) {
        each([&](Complex (&v)[RADIX], unsigned j) { Base::template read<GAP>(v, exchange + threadIdx.x / THREADS * STRIDE, j); });
    }

    template <int STRIDE, int GAP> INLINE void write(Complex *exchange) {
        each([&](Complex (&v)[RADIX], unsigned j) { Base::template write<GAP>(v, exchange + threadIdx.x / THREADS * STRIDE, j); });
    }

    INLINE void transform(const Complex *table) {
        each([&](Complex (&v)[RADIX], unsigned j) {
            Base::template twiddle<PRODUCTS>(v, table, j);
            dft(v);
        });
    }
};

// With z the FFT of the points, bin k is even + odd and bin POINTS - k is conjugate(even - odd).
// `turn` is exp(-2 pi i k / NFFT).
struct Halves {
    Complex even, odd;

    INLINE Halves(Complex z, Complex mirrored, Complex turn, float scale)
        : even(scale / 2 * (z + conjugate(mirrored))), odd(times_minus_i(scale / 2 * turn) * (z - conjugate(mirrored))) {}
};

template <int STRIDE> INLINE void untangle(const Output &output, const Complex *exchange, const Complex *turns) {
    const float scale = output.problem.scale;
    if constexpr (!HALVED) {
        for_each<HALF_BINS>([&](unsigned frame, unsigned k) { output.put(frame, k, scale * exchange[frame * STRIDE + k]); });
    } else if constexpr (@(store == "run")) {
        // A bin a thread: twice the reads, but the block's output is written as one unbroken run.
        for_each<HALF_BINS>([&](unsigned frame, unsigned k) {
            const Complex *z = exchange + frame * STRIDE;
            const Halves halves(z[k == POINTS ? 0 : k], z[k == 0 ? 0 : POINTS - k], __ldg(turns + k), scale);
            output.put(frame, k, halves.even + halves.odd);
        });
    } else {
        for_each<POINTS / 2, FRAME_MAJOR || MELS != 0>([&](unsigned frame, unsigned i) {
            const Complex *z = exchange + frame * STRIDE;
            const Halves halves(z[i + 1], z[POINTS - 1 - i], __ldg(turns + i + 1), scale);
            output.put(frame, i + 1, halves.even + halves.odd);
            output.put(frame, POINTS - 1 - i, conjugate(halves.even - halves.odd));
        });
        for_each<1>([&](unsigned frame, unsigned) {
            const Complex z = scale * exchange[frame * STRIDE];
            output.put(frame, 0, {z.x + z.y, 0});
            output.put(frame, POINTS, {z.x - z.y, 0});
        });
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK, @(resident)) stft(PROBLEM_PARAMETERS, const Complex *__restrict__ table) {
    extern __shared__ __align__(16) unsigned char shared[];
    Complex *const exchange = reinterpret_cast<Complex *>(shared);
    const Problem problem = PROBLEM;
    const unsigned first = blockIdx.x * FRAMES;

    //% for i, pass in ipairs(passes) do
    Butterflies<@(pass.radix), @(pass.span)> pass@(i);
    //%   if i == 1 then
    pass1.load(problem, Frame(problem, first + threadIdx.x / THREADS));
    //%   else
    pass@(i).read<@(passes[i - 1].stride), @(passes[i - 1].gap)>(exchange);
    //%   end
    pass@(i).transform(table + @(pass.table));
    //%   if i > 1 then
    __syncthreads();
    //%   end
    pass@(i).write<@(pass.stride), @(pass.gap)>(exchange);
    __syncthreads();

    //% end
    const Output output = {problem, first, reinterpret_cast<float *>(exchange + @(exchange_points))};
    untangle<@(passes[#passes].stride)>(output, exchange, table + @(turns));
    output.finish();
}
