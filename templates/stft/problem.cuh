// What the families that write a spectrum share: the problem, where a frame's samples are, and how bins become output.
// A block takes FRAMES consecutive frames, counted through all the signals of the batch; with
// ONE_SIGNAL, no block has frames of two.
//
// The inverse's gradient is a forward transform too. Its signal has been levelled first, and is zero beyond its ends.
// Reads: mel_frames, whole_blocks, one_signal, p.mels, p.output, p.mel_of, p.length, p.frames, p.batch.
#pragma once
#include "framing.cuh"

constexpr int MELS = @(p.mels);
constexpr bool ONE_SIGNAL = @(one_signal), OVERHANGS = PAD > 0 || INVERTS; // whether a frame can reach beyond the signal
constexpr bool COMPLEX = @(p.output == "complex"), LOGARITHM = @(p.output == "log_mel");
constexpr bool MAGNITUDE = @(p.output == "magnitude" or p.mels > 0 and p.mel_of == "magnitude");
constexpr int ROW = MELS > 0 ? MELS : BINS; // values for each frame

struct Problem {
    const float *signal, *window;
    T *out;
    const int *mel_bands;
    const float *mel_weights;
    float scale, log_base, clamp;
    int length;
    unsigned frames_each, frames;
};

// A size that is not a range is compiled in, and its parameter goes unused.
#define PROBLEM_PARAMETERS                                                                            \
    const float *__restrict__ signal, const float *__restrict__ window, T *__restrict__ out,          \
    const int *__restrict__ mel_bands, const float *__restrict__ mel_weights, float scale,            \
    float log_base, float clamp, int length, int batch
#define PROBLEM {signal, window, out, mel_bands, mel_weights, scale, log_base, clamp, @(p.length), \
                 unsigned(@(p.frames)), unsigned(@(p.frames)) * @(p.batch)}

// The frames that a block takes together. `count` may be more than FRAMES.
struct Run {
    unsigned first, count;
};

INLINE Run run_of(const Problem &problem, unsigned group) {
    if (!ONE_SIGNAL) return {group * FRAMES, problem.frames - group * FRAMES};
    const unsigned groups_each = ceil_div(problem.frames_each, FRAMES), before = group % groups_each * FRAMES;
    return {group / groups_each * problem.frames_each + before, problem.frames_each - before};
}

// A frame beyond the last repeats the last, so that no thread has to sit out a barrier.
struct Frame {
    const float *signal;
    int start, length;

    INLINE Frame(const Problem &problem, unsigned index) : length(problem.length) {
        index = min(index, problem.frames - 1);
        signal = problem.signal + (long long)(index / problem.frames_each) * length;
        start = int(index % problem.frames_each) * HOP - PAD;
    }

    INLINE bool is_inside() const { return !OVERHANGS || (start >= 0 && start <= length - NFFT); }

    INLINE float sample(int i) const {
        i += start;
        if (OVERHANGS && !REFLECT) return unsigned(i) < unsigned(length) ? __ldg(signal + i) : 0;
        if (PAD > 0) i = i < length ? abs(i) : length - 1 - (i - (length - 1));
        return __ldg(signal + i);
    }
};

// The larger of the two, or NaN if `value` is; then its logarithm. Below 1e-38 it counts as zero.
INLINE float log2_above(float value, float clamp) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1; lg2.approx.ftz.f32 %0, %0;" : "+f"(value) : "f"(clamp));
    return value;
#else
    return __log2f(value < clamp ? clamp : value);
#endif
}

// Takes the bins of a block's frames, up to NFFT / 2. For a mel bank they go to `levels` until
// `finish`, with a row for each bin. A row is an odd number of vectors, to spread rows over the banks.
struct Output {
    static constexpr int TOGETHER = @(mel_frames), WIDTH = least(TOGETHER, 4), LEVEL_STRIDE = (FRAMES / WIDTH | 1) * WIDTH;
    static constexpr int LEVEL_BYTES = MELS > 0 ? HALF_BINS * LEVEL_STRIDE * sizeof(float) : 0;
    typedef Vector<T, COMPLEX ? 2 : 1> Value;
    const Problem &problem;
    Run run;
    float *levels;

    // What bins must be multiplied by before they are put. A mel bank has fewer values to scale
    // afterwards, and asks for 2, which cancels the halving in a real FFT.
    INLINE float gain() const { return MELS > 0 ? 2 : INVERTS ? 2 / (NFFT * problem.scale) : problem.scale; }

    // A bin or mel of a frame. Others of the same frame are a constant step away, which costs no
    // arithmetic.
    struct Place {
        Value *out;
        float *level;
        int row;
        bool exists;
    };

    INLINE Place place(unsigned frame, int row) const {
        Value *out = reinterpret_cast<Value *>(problem.out);
        const unsigned index = run.first + frame, each = problem.frames_each;
        out = FRAME_MAJOR ? out + (unsigned long long)run.first * ROW + (frame * ROW + row)
                          : out + ((unsigned long long)(index / each) * ROW + row) * each + index % each;
        return {out, levels + (row * LEVEL_STRIDE + frame), row, @(whole_blocks) || frame < run.count};
    }

    INLINE void store(const Place &place, int step, Complex bin, float level) const {
        Value value = {{from_float<T>(COMPLEX ? bin.x : level)}};
        if constexpr (COMPLEX) value.at[COMPLEX] = from_float<T>(bin.y);
        if (place.exists) place.out[step * (FRAME_MAJOR ? 1LL : problem.frames_each)] = value;
    }

    INLINE void put(const Place &place, int step, Complex bin) const {
        const float power = bin.x * bin.x + bin.y * bin.y, level = MAGNITUDE ? sqrtf(power) : power;
        const int k = place.row + step;
        if (MELS > 0) {
            place.level[step * LEVEL_STRIDE] = level;
        } else {
            // An inverse counts the two real bins once and the others twice, and ignores the upper half.
            store(place, step, INVERTS && (k == 0 || 2 * k == NFFT) ? 0.5f * bin : bin, level);
            if (BINS > HALF_BINS && k > 0 && 2 * k < NFFT) store(place, NFFT - k - place.row, INVERTS ? Complex{} : conjugate(bin), level);
        }
    }

    INLINE void put(unsigned frame, unsigned k, Complex bin) const { put(place(frame, k), 0, bin); }

    // A thread applies one filter to TOGETHER frames, which are neighbours in each row. Weight j of
    // every filter is in row j of the weights, which makes neighbouring filters' reads neighbours too.
    INLINE void finish() const {
        //% if p.mels > 0 then
        const float per_bit = __fdividef(1, __log2f(problem.log_base)), half = problem.scale / 2;
        const float scale = MAGNITUDE ? fabsf(half) : half * half;
        __syncthreads();
        for_each<MELS, false, FRAMES / TOGETHER>([&](unsigned vector, unsigned mel) {
            const Vector<int, 2> band = vector_at<2>(problem.mel_bands + 2 * mel); // first bin, and count
            const float *level = levels + band.at[0] * LEVEL_STRIDE + vector * TOGETHER, *weight = problem.mel_weights + mel;
            float accumulators[TOGETHER] = {};
            constexpr int AT_ONCE = TOGETHER > WIDTH ? 1 : 2; // bins, so that several loads are in flight
            float next[AT_ONCE];                              // their weights, which are read a round ahead
#pragma unroll
            for (int bin = 0; bin < AT_ONCE; bin++) next[bin] = bin == 0 || band.at[1] > bin ? __ldg(weight + bin * MELS) : 0;
#pragma unroll 1
            for (int left = band.at[1]; left > 0; left -= AT_ONCE, level += AT_ONCE * LEVEL_STRIDE) {
                weight += AT_ONCE * MELS;
#pragma unroll
                for (int bin = 0; bin < AT_ONCE; bin++) {
                    const Vector<float, TOGETHER> row = read_run<TOGETHER, WIDTH>(level + bin * LEVEL_STRIDE, bin == 0 || left > bin ? TOGETHER : 0);
                    const float share = scale * next[bin];
                    next[bin] = left > AT_ONCE + bin ? __ldg(weight + bin * MELS) : 0;
#pragma unroll
                    for (int i = 0; i < TOGETHER; i++) accumulators[i] += share * row.at[i];
                }
            }
            const Place start = place(vector * TOGETHER, mel);
#pragma unroll
            for (int i = 0; i < TOGETHER; i++) {
                Place own = place(vector * TOGETHER + i, mel);
                if (FRAME_MAJOR) own.out = start.out + i * ROW;
                store(own, 0, {}, LOGARITHM ? log2_above(accumulators[i], problem.clamp) * per_bit : accumulators[i]);
            }
        });
        //% end
    }
};
//% if p.direction == "inverse_grad" then

extern "C" __global__ void level(PROBLEM_PARAMETERS, float *__restrict__ levelled) {
    const Problem problem = PROBLEM;
    const unsigned per_signal = ceil_div(problem.length, blockDim.x), position = blockIdx.x % per_signal * blockDim.x + threadIdx.x;
    const long long at = (long long)(blockIdx.x / per_signal) * problem.length + position;
    if (position < problem.length) levelled[at] = signal[at] * levelling(window, problem.frames_each, position + PAD - WINDOW_START);
}
//% end
