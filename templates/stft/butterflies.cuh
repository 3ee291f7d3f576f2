// A thread's share of the passes of a frame's FFT, in either direction. THREADS threads share a frame of POINTS complex
// points. An even nfft is HALVED: a point holds two neighbouring samples.
// Reads: points, threads, twiddles, lanes, store, passes, lay_out, p.mels.
#pragma once
#include "framing.cuh"

constexpr int POINTS = @(points), THREADS = @(threads);
constexpr bool HALVED = POINTS < NFFT, PRODUCTS = @(twiddles == "products"), ACROSS_FRAMES = @(lanes == "frames");

// The frame that this thread works on, and its place among that frame's threads.
INLINE unsigned own_frame() { return ACROSS_FRAMES ? threadIdx.x % FRAMES : threadIdx.x / THREADS; }
INLINE unsigned own_place() { return ACROSS_FRAMES ? threadIdx.x / FRAMES : threadIdx.x % THREADS; }

// A warp of 16 frames has two places. If they are four apart, their rows of a mel bank's levels lie in different banks.
INLINE unsigned spread_place() {
    unsigned place = own_place();
    if (ACROSS_FRAMES && FRAMES == 16 && @(p.mels > 0) && place < THREADS / 8 * 8) place = place / 8 * 8 + place % 8 / 2 + place % 2 * 4;
    __builtin_assume(place < THREADS);
    return place;
}

// With two passes that end in registers, the first writes the upper half of its results backwards,
// so that the second finds its mirrored butterflies in the same banks as the others.
constexpr bool FOLDED = @(store == "registers" and #passes == 2);

//% local shared_bytes, levels_offset = lay_out(c, p)
constexpr int SHARED_BYTES = @(shared_bytes), LEVELS_OFFSET = @(levels_offset);

//% for _, pass in ipairs(passes) do
//%   define_dft(pass.radix)
//% end
// A thread's butterflies in one pass. MIRRORED deals them out in twos, j with COUNT - j and 0 with
// COUNT / 2, so that after the last pass a thread holds point POINTS - k along with each point k.
template <int RADIX, int SPAN, bool MIRRORED> struct Butterflies {
    typedef Pass<POINTS, RADIX, SPAN> Base;
    static constexpr int GROUP = MIRRORED ? 2 : 1, GROUPS = Base::COUNT / GROUP, ROUNDS = ceil_div(GROUPS, THREADS);
    Complex points[ROUNDS][GROUP][RADIX];
    const unsigned place = MIRRORED && SPAN > 1 ? spread_place() : own_place();

    template <typename Work> INLINE void each_group(Work work) {
#pragma unroll
        for (int i = 0; i < ROUNDS; i++) {
            const unsigned j = i * THREADS + place;
            if ((i + 1) * THREADS <= GROUPS || j < GROUPS) work(points[i], j);
        }
    }

    template <typename Work> INLINE void each(Work work) {
        each_group([&](Complex (&group)[GROUP][RADIX], unsigned j) {
            work(group[0], j);
            if constexpr (MIRRORED) work(group[1], j == 0 ? GROUPS : Base::COUNT - j);
        });
    }

    // Sets each point from its position in the frame.
    template <typename Point> INLINE void fill(Point point) {
        each([&](Complex (&v)[RADIX], unsigned j) {
#pragma unroll
            for (int r = 0; r < RADIX; r++) v[r] = point(v[r], j, r * Base::COUNT);
        });
    }

    INLINE void apply_window(const float *window) {
        fill([&](Complex point, int j, int step) {
            if (!HALVED) return Complex{point.x * window_at(window, j + step), 0};
            Complex weights = {0, 0};
            if (WINDOW_START % 2 != 0 || WIN % 2 != 0)
                weights = {window_at(window, 2 * (j + step)), window_at(window, 2 * (j + step) + 1)};
            else if (WIN == NFFT || unsigned(j + step - WINDOW_START / 2) < WIN / 2)
                weights = __ldg(reinterpret_cast<const Complex *>(window) + j + (step - WINDOW_START / 2));
            return Complex{point.x * weights.x, point.y * weights.y};
        });
    }

    // In shared memory, frames are STRIDE points apart.
    template <int STRIDE, int GAP> INLINE void read(const Complex *exchange) {
        exchange += own_frame() * STRIDE;
        if constexpr (FOLDED)
            each_group([&](Complex (&group)[GROUP][RADIX], unsigned j) {
                Base::template read<GAP>(group[0], exchange, j);
                Base::template read<GAP>(group[GROUP - 1], exchange + GROUPS, j);
            });
        else
            each([&](Complex (&v)[RADIX], unsigned j) { Base::template read<GAP>(v, exchange, j); });
    }

    template <int STRIDE, int GAP> INLINE void write(Complex *exchange) {
        static_assert(POINTS + (POINTS / (SPAN * RADIX) - 1) * GAP <= STRIDE && FRAMES * STRIDE * sizeof(Complex) <= SHARED_BYTES, "the exchange fits");
        each([&](Complex (&v)[RADIX], unsigned j) {
            Complex ordered[RADIX];
#pragma unroll
            for (int r = 0; r < RADIX; r++) ordered[r] = v[FOLDED && 2 * r > RADIX ? RADIX / 2 + RADIX - r : r];
            Base::template write<GAP>(ordered, exchange + own_frame() * STRIDE, j);
        });
    }

    // A mirrored butterfly's twiddles are the conjugates of its partner's, times factors that only rotate its results by one place.
    INLINE void transform_mirrored(const Complex *table) {
        each_group([&](Complex (&group)[GROUP][RADIX], unsigned j) {
            Complex w[RADIX], mirrored[RADIX] = {group[1][0]};
            Base::template twiddles<PRODUCTS>(w, table, j == 0 ? GROUPS : j);
#pragma unroll
            for (int r = 1; r < RADIX; r++) mirrored[r] = group[1][r] * conjugate(w[r]);
            if (j != 0) {
#pragma unroll
                for (int r = 1; r < RADIX; r++) group[0][r] = group[0][r] * w[r];
            }
            dft(group[0]), dft(mirrored);
#pragma unroll
            for (int r = 0; r < RADIX; r++) group[1][r] = mirrored[(r + 1) % RADIX];
        });
    }

    INLINE void transform(const Complex *table) {
        if constexpr (MIRRORED && SPAN > 1) return transform_mirrored(table);
        each([&](Complex (&v)[RADIX], unsigned j) {
            Base::template twiddle<PRODUCTS>(v, table, j);
            dft(v);
        });
    }
};
