// A whole STFT in one kernel, for an nfft whose factors are 2, 3, 5 and 7. THREADS threads share a
// frame. They window its samples as they load them, as nfft / 2 complex points, and take them
// through the passes of an FFT: each pass in registers, with shared memory between passes. The real
// signal's bins are then untangled from those points, in registers or through shared memory, and
// stored. An odd nfft cannot be halved, and goes through as nfft points with no imaginary part.
//
// A warp's lanes take either neighbouring points of a frame, or the same point of neighbouring frames.
// ACROSS_FRAMES, the block's stretch of the signal is staged in shared memory first. Then no access there
// has a bank conflict, and a warp reads each weight of the window and each twiddle once for all its frames.
#include "../common/async_copy.cuh"
#include "butterflies.cuh"
#include "problem.cuh"

static_assert(LEVELS_OFFSET + Output::LEVEL_BYTES <= SHARED_BYTES, "the mel bank's levels fit");

//% local last = passes[#passes]
// With z the FFT of the points, bin k is the sum of an even and an odd half, and bin POINTS - k is the conjugate of their
// difference. `turn` is exp(-2 pi i k / NFFT). Each line is an FMA or two for each part.
struct Halves {
    Complex sum, difference;

    INLINE Halves(Complex z, Complex mirrored, Complex turn, float scale) {
        const Complex even = scale / 2 * (z + conjugate(mirrored)), odd = z - conjugate(mirrored), by = times_minus_i(scale / 2 * turn);
        sum = {fmaf(by.x, odd.x, fmaf(-by.y, odd.y, even.x)), fmaf(by.x, odd.y, fmaf(by.y, odd.x, even.y))};
        difference = {fmaf(2, even.x, -sum.x), fmaf(2, even.y, -sum.y)};
    }
};

// Bins k and POINTS - k of a frame, for any k that is a constant step from the first.
struct Pairs {
    const Output &output;
    Output::Place rising, falling;
    const Complex *turns;
    Complex first_turn;

    INLINE Pairs(const Output &output, unsigned frame, unsigned k, const Complex *turns)
        : output(output), rising(output.place(frame, k)), falling(output.place(frame, POINTS - k)), turns(turns + k),
          first_turn(__ldg(turns + k)) {}

    // Goes r times the last pass's span further.
    INLINE void put(int r, Complex z, Complex mirrored) const {
        constexpr Complex further[] = {
            //% for r = 0, last.radix - 1 do
            {@(math.cos(2 * math.pi * r * last.span / p.nfft)), @(-math.sin(2 * math.pi * r * last.span / p.nfft))},
            //% end
        };
        const int step = r * @(last.span);
        const Complex turn = r == 0 ? first_turn : PRODUCTS ? first_turn * further[r] : __ldg(turns + step);
        const Halves halves(z, mirrored, turn, output.gain());
        output.put(rising, step, halves.sum);
        output.put(falling, -step, conjugate(halves.difference));
    }
};

// Point 0 holds the two real bins.
INLINE void put_ends(const Output &output, unsigned frame, Complex z) {
    z = output.gain() * z;
    output.put(frame, 0, {z.x + z.y, 0});
    output.put(frame, POINTS, {z.x - z.y, 0});
}

// The samples of a block's frames in shared memory, as points. A point of padding after each hop puts
// frames an odd number of points apart.
struct Stretch {
    static constexpr int HOP_POINTS = ceil_div(HOP, 2), PADDING = 1 - HOP_POINTS % 2, COUNT = (FRAMES - 1) * HOP_POINTS + POINTS;
    static_assert(!ACROSS_FRAMES || (HALVED && HOP % 2 == 0 && (COUNT + COUNT / HOP_POINTS * PADDING) * sizeof(Complex) <= SHARED_BYTES), "whole points, which fit");
    Complex *points;

    // Calls work(place, j, step) for each point j + step. Whole hops in the constant step cost no division.
    template <typename Work> INLINE void each(Work work) const {
        const unsigned j = threadIdx.x;
#pragma unroll
        for (int step = 0; step < COUNT; step += BLOCK)
            if (step + BLOCK <= COUNT || j < COUNT - step)
                work(points + (j + (j + step % HOP_POINTS) / HOP_POINTS * PADDING) + (step + step / HOP_POINTS * PADDING), j, step);
    }

    INLINE void fetch(const Frame &first) const {
        const float *const samples = first.signal + first.start;
        const int last = first.length - first.start - 1 + PAD + INVERTS; // frames that do not exist repeat this sample
        if (first.start >= 0 && first.start <= first.length - 2 * COUNT && misalignment(samples) % 2 == 0) {
            each([&](Complex *place, unsigned j, int step) { copy_async<1>(place, reinterpret_cast<const Complex *>(samples) + j + step, 1); });
            commit_copies();
            await_copies<0>();
        } else {
            each([&](Complex *place, int j, int step) { *place = {first.sample(min(2 * (j + step), last)), first.sample(min(2 * (j + step) + 1, last))}; });
        }
    }

    // Point j + step of a frame, for j below SPAN and a constant step that SPAN divides.
    template <int SPAN> INLINE Complex at(unsigned frame, unsigned j, int step) const {
        return points[frame * (HOP_POINTS + PADDING) + j + step + (HOP_POINTS % SPAN == 0 ? step : j + step) / HOP_POINTS * PADDING];
    }
};

template <int RADIX, bool MIRRORED> INLINE void load(Butterflies<RADIX, 1, MIRRORED> &first, const Stretch &stretch) {
    first.fill([&](Complex, int j, int step) { return stretch.at<POINTS / RADIX>(own_frame(), j, step); });
}

template <int RADIX, bool MIRRORED> INLINE void load(Butterflies<RADIX, 1, MIRRORED> &first, const Frame &frame) {
    const float *samples = frame.signal + frame.start;
    if (!HALVED)
        first.fill([&](Complex, int j, int step) { return Complex{frame.sample(j + step), 0}; });
    else if (!frame.is_inside())
        first.fill([&](Complex, int j, int step) { return Complex{frame.sample(2 * (j + step)), frame.sample(2 * (j + step) + 1)}; });
    else if ((unsigned long long)samples % sizeof(Complex) == 0)
        first.fill([&](Complex, int j, int step) { return __ldg(reinterpret_cast<const Complex *>(samples) + j + step); });
    else
        first.fill([&](Complex, int j, int step) { return Complex{__ldg(samples + 2 * j + 2 * step), __ldg(samples + 2 * j + 2 * step + 1)}; });
}

// Butterflies 0 and COUNT / 2 each mirror themselves, so their thread picks other pairs.
template <int RADIX, int SPAN> INLINE void untangle(Butterflies<RADIX, SPAN, true> &last, const Output &output, const Complex *turns) {
    const unsigned frame = own_frame();
    last.each_group([&](Complex (&group)[2][RADIX], unsigned j) {
        const Complex *low = group[0], *high = group[1];
        const Pairs early(output, frame, j == 0 ? POINTS / RADIX / 2 : j, turns), late(output, frame, j, turns);
#pragma unroll
        for (int r = 0; r < RADIX; r++) {
            if (2 * r < RADIX)
                early.put(r, either(j == 0, high[r], low[r]), high[RADIX - 1 - r]);
            else
                late.put(r, low[r], either(j == 0, low[RADIX - r], high[RADIX - 1 - r]));
        }
        if (j == 0) put_ends(output, frame, low[0]);
    });
}

template <int STRIDE> INLINE void untangle(const Output &output, const Complex *exchange, const Complex *turns) {
    const float scale = output.gain();
    if constexpr (!HALVED) {
        for_each<HALF_BINS>([&](unsigned frame, unsigned k) { output.put(frame, k, scale * exchange[frame * STRIDE + k]); });
    } else if constexpr (@(store == "run")) {
        // A bin a thread: twice the reads, but the block's output is written as one unbroken run.
        for_each<HALF_BINS>([&](unsigned frame, unsigned k) {
            const Complex *z = exchange + frame * STRIDE;
            const Halves halves(z[k == POINTS ? 0 : k], z[k == 0 ? 0 : POINTS - k], __ldg(turns + k), scale);
            output.put(frame, k, halves.sum);
        });
    } else {
        for_each<POINTS / 2>([&](unsigned frame, unsigned i) {
            const Complex *z = exchange + frame * STRIDE;
            Pairs(output, frame, i + 1, turns).put(0, z[i + 1], z[POINTS - 1 - i]);
        });
        for_each<1>([&](unsigned frame, unsigned) { put_ends(output, frame, exchange[frame * STRIDE]); });
    }
}

// A block does nothing until its samples arrive, so one that starts AHEAD blocks earlier asks the L2 cache for them.
constexpr int AHEAD = @(prefetch and 2 * gpu.multiprocessors or 0);

INLINE void prefetch_samples(const Frame &first) {
    const int start = max(first.start, 0), skipped = (4 - misalignment(first.signal + start)) % 4;
    const int count = (min(first.length - start, (FRAMES - 1) * HOP + NFFT) - skipped) / 4 * 4;
    if (count > 0) prefetch_bytes(first.signal + start + skipped, count * sizeof(float));
}

extern "C" __global__ void __launch_bounds__(BLOCK, @(resident)) stft(PROBLEM_PARAMETERS, const Complex *__restrict__ table) {
    extern __shared__ __align__(16) unsigned char shared[];
    Complex *const exchange = reinterpret_cast<Complex *>(shared);
    const Problem problem = PROBLEM;
    const Run run = run_of(problem, blockIdx.x);
    const Output output = {problem, run, reinterpret_cast<float *>(shared + LEVELS_OFFSET)};

    if (AHEAD > 0 && threadIdx.x == BLOCK - 1 && blockIdx.x + AHEAD < gridDim.x) prefetch_samples(Frame(problem, run_of(problem, blockIdx.x + AHEAD).first));

    //% for i, pass in ipairs(passes) do
    //%   local mirrored = i == #passes and store == "registers"
    Butterflies<@(pass.radix), @(pass.span), @(mirrored)> pass@(i);
    //%   if i == 1 then
    if constexpr (ACROSS_FRAMES) {
        const Stretch stretch = {exchange};
        stretch.fetch(Frame(problem, run.first));
        __syncthreads();
        load(pass1, stretch);
    } else {
        load(pass1, Frame(problem, run.first + own_frame()));
    }
    pass1.apply_window(problem.window);
    //%   else
    pass@(i).read<@(passes[i - 1].stride), @(passes[i - 1].gap)>(exchange);
    //%   end
    pass@(i).transform(table + @(pass.table));
    //%   if (i > 1 or lanes == "frames") and (not mirrored or p.mels > 0) then
    __syncthreads(); // what is written next replaces what was read
    //%   end
    //%   if not mirrored then
    pass@(i).write<@(pass.stride), @(pass.gap)>(exchange);
    __syncthreads();
    //%   end

    //% end
    //% if store == "registers" then
    untangle(pass@(#passes), output, table + @(turns));
    //% else
    untangle<@(last.stride)>(output, exchange, table + @(turns));
    //% end
    output.finish();
}
