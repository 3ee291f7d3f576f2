// Sums over a layer's batch and positions, and the simplest of them: the bias's gradient. They are made in parts, which a later
// launch adds in a fixed order.
// Reads: bias_splits, summing_threads, summing_bytes, p.type, p.cout, p.channels_last, p.dy_vector, p.bias_stripe, p.bias_reads.
#pragma once
#include "../common/narrow.cuh"
#include "../common/overlap.cuh"

//% local p = p.convolution or p
typedef @(p.type.cuda) T;

constexpr int COUT = @(p.cout), BIAS_SPLITS = @(bias_splits), SUMMING_THREADS = @(summing_threads);
constexpr bool CHANNELS_LAST = @(p.channels_last);

// One of a layer's signals.
struct Side {
    const T *data;
    int length, row_step;
    long long signal_step;

    INLINE const T *at(long long signal, long long channel, long long position = 0) const {
        return data + signal * signal_step + (CHANNELS_LAST ? position * row_step + channel : channel * row_step + position);
    }
};

// One of PARTS even shares of a walk through the batch, in which each signal has `per_signal` steps.
template <int PARTS> struct Share {
    int signal, step, per_signal;
    long long remaining;

    INLINE Share(int part, int batch, int per_signal) : per_signal(per_signal) {
        const long long all = (long long)batch * per_signal, first = all / PARTS * part + all % PARTS * part / PARTS;
        signal = first / per_signal, step = first % per_signal;
        remaining = all / PARTS * (part + 1) + all % PARTS * (part + 1) / PARTS - first;
    }

    INLINE void advance() {
        remaining--;
        if (++step == per_signal) step = 0, signal++;
    }
};

INLINE float sum_in_warp(float value) {
#pragma unroll
    for (int apart = 16; apart > 0; apart /= 2) value += __shfl_xor_sync(~0u, value, apart);
    return value;
}

// Each thread has COUNT neighbouring values of a table with COLUMNS columns. Returns a column's sum to each of the first COLUMNS threads.
template <int COLUMNS, int COUNT> INLINE float sum_in_block(const float (&values)[COUNT]) {
    extern __shared__ __align__(16) float summands[];
    static_assert(SUMMING_THREADS * COUNT * sizeof(float) <= @(summing_bytes), "the table fits");
    if constexpr (COLUMNS == SUMMING_THREADS && COUNT == 1) return values[0];
#pragma unroll
    for (int i = 0; i < COUNT; i++) summands[threadIdx.x * COUNT + i] = values[i];
    __syncthreads();
    float sum = 0;
#pragma unroll
    for (int i = 0; i < SUMMING_THREADS * COUNT; i += COLUMNS) sum += threadIdx.x < COLUMNS ? summands[threadIdx.x + i] : 0;
    return sum;
}

// A block makes one part of the bias's gradient, for one channel or with channels last for a STRIPE of them. A thread reads VECTOR elements at once.
INLINE void make_bias_part(const Side &dy, int batch, float *parts) {
    constexpr int VECTOR = @(p.dy_vector), STRIPE = @(p.bias_stripe), STRIPES = ceil_div(COUT, STRIPE), READS = @(p.bias_reads);
    constexpr int ACROSS = CHANNELS_LAST ? STRIPE / VECTOR : 1, RUN = CHANNELS_LAST ? 1 : VECTOR, ALONG = SUMMING_THREADS / ACROSS * RUN;
    const int split = blockIdx.x / STRIPES, first_channel = blockIdx.x % STRIPES * STRIPE, channel = first_channel + threadIdx.x % ACROSS * VECTOR;
    float sums[VECTOR] = {};
    for (Share<BIAS_SPLITS> share(split, batch, ceil_div(dy.length, ALONG * READS)); share.remaining > 0 && channel < COUT; share.advance()) {
        Vector<T, VECTOR> terms[READS];
#pragma unroll
        for (int i = 0; i < READS; i++) {
            const int position = (share.step * READS + i) * ALONG + threadIdx.x / ACROSS * RUN;
            terms[i] = position < dy.length ? vector_at<VECTOR>(dy.at(share.signal, channel, position)) : Vector<T, VECTOR>{};
        }
#pragma unroll
        for (int i = 0; i < READS * VECTOR; i++) sums[i % VECTOR] += to_float(terms[i / VECTOR].at[i % VECTOR]);
    }
    const float sum = CHANNELS_LAST ? sum_in_block<STRIPE>(sums) : sum_in_warp(sum_in_block<32>(sums));
    if (threadIdx.x < STRIPE && first_channel + threadIdx.x < COUT) parts[(long long)(first_channel + threadIdx.x) * BIAS_SPLITS + split] = sum;
}

// A warp adds the parts of one channel.
INLINE void add_bias_parts(const float *parts, T *dbias, long long block) {
    const long long channel = block * (SUMMING_THREADS / 32) + threadIdx.x / 32;
    if (channel >= COUT) return;
    float sum = 0;
    for (int split = threadIdx.x % 32; split < BIAS_SPLITS; split += 32) sum += parts[channel * BIAS_SPLITS + split];
    sum = sum_in_warp(sum);
    if (threadIdx.x % 32 == 0) dbias[channel] = from_float<T>(sum);
}
