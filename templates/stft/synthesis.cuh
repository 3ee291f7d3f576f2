// What the families that write a signal share: the inverse STFT, and the forward transform's gradient. Both transform each
// frame's bins back, window it, and add up the overlaps. The inverse then levels each sample. The gradient weighs the bins
// otherwise, and adds what falls on reflected padding to the samples that were reflected.
//
// A block takes a run of one signal's frames, FRAMES at a time, and carries their unfinished tails from round to round. It
// starts BACK frames early, so it needs nothing from another block, and every sum has a fixed order.
// Reads: rounds, runs_each, p.mask, p.length, p.frames, p.batch.
#pragma once
#include "framing.cuh"

constexpr int ROUNDS = @(rounds), BACK = (WIN - 1) / HOP, RUN = ROUNDS * FRAMES - BACK; // hops that a run finishes
constexpr int TAIL = WIN > HOP ? WIN - HOP : 0, LEVELS = INVERTS ? HOP : 0;
constexpr int FOLDED_SAMPLES = REFLECT ? PAD : 0; // at each end
// Positions count from the first frame's window. This is that of sample 0, and the hop that has the first to be written.
constexpr int ORIGIN = PAD - WINDOW_START, FIRST_HOP = ORIGIN - FOLDED_SAMPLES >= 0 ? (ORIGIN - FOLDED_SAMPLES) / HOP : -ceil_div(FOLDED_SAMPLES - ORIGIN, HOP);
typedef @(p.mask == "complex" and "Complex" or "float") Mask;

#define PROBLEM_PARAMETERS                                                                                               \
    const Vector<T, 2> *__restrict__ spectrum, const Mask *__restrict__ mask, const float *__restrict__ window,          \
    float *__restrict__ out, float *__restrict__ ends, float scale, int length, int batch
#define PROBLEM {spectrum, mask, window, out, ends, scale, @(p.length), int(@(p.frames)), unsigned(@(runs_each)), @(p.batch)}

struct Problem {
    const Vector<T, 2> *spectrum;
    const Mask *mask;
    const float *window;
    float *out, *ends; // `ends` has each signal's left and right padding, until `fold`
    float scale;
    int length, frames;
    unsigned runs_each, batch;

    // On sums in which the bins between the real ones count twice.
    INLINE float gain() const { return INVERTS ? 1 / (scale * NFFT) : scale / 2; }
};

// One frame's bins, up to NFFT / 2. A frame that does not exist has zeros.
struct Bins {
    const Problem &problem;
    long long first, step;
    bool exists;

    INLINE Bins(const Problem &problem, unsigned signal, int frame)
        : problem(problem), first((long long)signal * problem.frames * BINS + (FRAME_MAJOR ? (long long)frame * BINS : frame)),
          step(FRAME_MAJOR ? 1 : problem.frames), exists(unsigned(frame) < unsigned(problem.frames)) {}

    INLINE Complex stored(int k) const {
        if (!exists) return {};
        const Vector<T, 2> parts = problem.spectrum[first + k * step];
        const Complex bin = {to_float(parts.at[0]), to_float(parts.at[1])};
        return @(p.mask ~= "none" and "problem.mask[first + k * step] * bin" or "bin");
    }

    INLINE Complex operator[](int k) const {
        const Complex bin = stored(k);
        if (k == 0 || 2 * k == NFFT) return {INVERTS ? bin.x : 2 * bin.x, 0};
        return !INVERTS && BINS > HALF_BINS ? bin + conjugate(stored(NFFT - k)) : bin;
    }
};

// Adds up the windowed frames of a run. A thread takes WIDTH neighbouring samples.
template <int WIDTH> struct Overlaps {
    static constexpr int FLOATS = 2 * TAIL + LEVELS; // of the block's memory
    static_assert(HOP % WIDTH == 0 && WIN % WIDTH == 0 && ORIGIN % WIDTH == 0 && FOLDED_SAMPLES % WIDTH == 0, "no group of samples straddles an edge");
    typedef Vector<float, WIDTH> Samples;
    const Problem &problem;
    float *tails, *levels; // the tails of two rounds; and the factor on each sample of a hop where all the overlaps exist
    unsigned signal;
    int first_frame;

    INLINE Overlaps(const Problem &problem, float *memory, unsigned run)
        : problem(problem), tails(memory), levels(memory + 2 * TAIL), signal(run / problem.runs_each), first_frame(run % problem.runs_each * RUN + FIRST_HOP - BACK) {
        for (int i = threadIdx.x; i < LEVELS; i += BLOCK) levels[i] = problem.gain() * levelling(problem.window, BACK + 1, BACK * HOP + i);
    }

    INLINE int frame_of(int round) const { return first_frame + round * FRAMES; }
    INLINE bool has(int round) const { return round < ROUNDS && frame_of(round) * (long long)HOP < problem.length + (ORIGIN + FOLDED_SAMPLES); }

    INLINE void write(int hop, int phase, Samples samples) const {
        const int position = hop * HOP + phase, at = position - ORIGIN;
        const bool is_steady = hop >= BACK && hop < problem.frames;
        const Samples steady = INVERTS ? vector_at<WIDTH>(levels + phase) : Samples{};
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            samples.at[i] *= !INVERTS ? problem.gain() : is_steady ? steady.at[i] : problem.gain() * levelling(problem.window, problem.frames, position + i);
        float *const out = problem.out + (long long)signal * problem.length + at;
        if (at >= 0 && at <= problem.length - WIDTH && misalignment(out) % WIDTH == 0) {
            vector_at<WIDTH>(out) = samples;
            return;
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const int beyond = at + i < 0 ? at + i : at + i - problem.length;
            if (unsigned(at + i) < unsigned(problem.length)) out[i] = samples.at[i];
            else if (beyond >= -FOLDED_SAMPLES && beyond < FOLDED_SAMPLES) problem.ends[(2LL * signal + 1) * FOLDED_SAMPLES + beyond] = samples.at[i];
        }
    }

    // sample(frame, i) gives WIDTH samples of one of the round's frames, from weight i of its window on.
    template <typename Sample> INLINE void add(int round, Sample sample) const {
        const float *const old_tail = tails + round % 2 * TAIL;
        float *const new_tail = tails + (1 - round % 2) * TAIL;
#pragma unroll 2
        for (unsigned i = WIDTH * threadIdx.x; i < FRAMES * HOP + TAIL; i += WIDTH * BLOCK) {
            const int hop = i / HOP, phase = i % HOP;
            Samples sums = round > 0 && int(i) < TAIL ? vector_at<WIDTH>(old_tail + i) : Samples{};
            constexpr int TERMS = least(BACK + 1, FRAMES), UNROLL = least(TERMS, 8);
#pragma unroll UNROLL
            for (int term = 0; term < TERMS; term++) {
                const int frame = TERMS == FRAMES ? term : hop - BACK + term, weight = (hop - frame) * HOP + phase;
                if (unsigned(frame) >= FRAMES || unsigned(weight) >= WIN) continue;
                const Samples more = sample(frame, weight);
#pragma unroll
                for (int j = 0; j < WIDTH; j++) sums.at[j] += more.at[j];
            }
            if (hop >= FRAMES) vector_at<WIDTH>(new_tail + (i - FRAMES * HOP)) = sums;
            else if (round * FRAMES + hop >= BACK) write(frame_of(round) + hop, phase, sums);
        }
    }
};
//% if p.direction == "input_grad" and p.padding > 0 and p.pad_mode == "reflect" then

// A thread for each sample that an end reflects. If both ends reflect it, the left one's thread adds both.
extern "C" __global__ void fold(PROBLEM_PARAMETERS) {
    const Problem problem = PROBLEM;
    const unsigned per_signal = ceil_div(2 * PAD, blockDim.x), signal = blockIdx.x / per_signal;
    const int i = blockIdx.x % per_signal * blockDim.x + threadIdx.x, at = i < PAD ? 1 + i : problem.length - 2 - (i - PAD), from_end = problem.length - 1 - at;
    const bool is_left = at > 0 && at <= PAD, is_right = from_end > 0 && from_end <= PAD;
    const float *const right = ends + (2LL * signal + 1) * PAD;
    if (i < PAD || (i < 2 * PAD && !is_left)) out[(long long)signal * problem.length + at] += (is_left ? right[-at] : 0) + (is_right ? right[from_end - 1] : 0);
}
//% end
