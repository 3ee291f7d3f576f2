// How a signal is cut into frames, in every direction.
// Reads: frames, block, p.nfft, p.win, p.hop, p.padding, p.onesided, p.pad_mode, p.layout, p.out_dtype, p.direction.
#pragma once
#include "../common/fft.cuh"
#include "../common/narrow.cuh"

typedef @(types[p.out_dtype].cuda) T; // of the spectrum

constexpr int NFFT = @(p.nfft), WIN = @(p.win), HOP = @(p.hop), PAD = @(p.padding);
constexpr int WINDOW_START = (NFFT - WIN) / 2, HALF_BINS = NFFT / 2 + 1, BINS = @(p.onesided == 1 and "HALF_BINS" or "NFFT");
constexpr int FRAMES = @(frames), BLOCK = @(block); // that a block transforms at once, and its threads
constexpr bool INVERTS = @(p.direction == "inverse" or p.direction == "inverse_grad");
constexpr bool REFLECT = !INVERTS && @(p.pad_mode == "reflect"), FRAME_MAJOR = @(p.layout == "frame_major");

INLINE float window_at(const float *window, int i) { return WIN == NFFT || unsigned(i - WINDOW_START) < WIN ? __ldg(window + (i - WINDOW_START)) : 0; }

// One over the sum of the squared weights that lie on a position, or zero if there are none. The position counts from
// the first frame's window.
INLINE float levelling(const float *window, int frames, int position) {
    float sum = 0;
    for (int i = position % HOP + max(0, position / HOP - (frames - 1)) * HOP; i >= 0 && i < WIN && i <= position; i += HOP)
        sum += __ldg(window + i) * __ldg(window + i);
    return sum == 0 ? 0 : 1 / sum;
}

// Calls work(frame, i) for each of a block's frames and each i below COUNT. Neighbouring threads
// take what are neighbours where the bins go.
template <int COUNT, bool BY_FRAME = FRAME_MAJOR && @(p.mels == 0), int OF_FRAMES = FRAMES, typename Work>
INLINE void for_each(Work work) {
    constexpr int ITEMS = OF_FRAMES * COUNT, ROUNDS = ceil_div(ITEMS, BLOCK), UNROLL = least(ROUNDS, 16);
    __builtin_assume(threadIdx.x < BLOCK);
#pragma unroll UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        const unsigned item = round * BLOCK + threadIdx.x;
        if (ITEMS % BLOCK != 0 && item >= ITEMS) break;
        if (BY_FRAME && BLOCK % COUNT == 0) // spelt out, so that i is the same in every round
            work(round * (BLOCK / COUNT) + threadIdx.x / COUNT, threadIdx.x % COUNT);
        else if (BY_FRAME && COUNT % BLOCK == 0)
            work(round * BLOCK / COUNT, round * BLOCK % COUNT + threadIdx.x);
        else if (BY_FRAME)
            work(item / COUNT, item % COUNT);
        else
            work(item % OF_FRAMES, item / OF_FRAMES);
    }
}
