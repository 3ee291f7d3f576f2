// What the families for the weights' gradient share. Element (n, c, t) of dw sums, over the batch and the positions i,
//     narrow[n][i] * wide[c][i * STRIDE + t * DILATION - PAD]
// where c is a channel of n's group. In a plain layer the narrow side is dy and the wide side is x. In a transposed layer
// it is the other way round.
//
// That sum is long and dw is small, so a family divides it into SPLITS parts. sum_parts adds those in a fixed order, so
// results repeat bit for bit. The bias's gradient is summed in the same way. Its parts come from the family's kernel if
// that SUMS_BIAS, and otherwise from a second pass over dy.
// Reads: splits, has_partials, sums_bias, bias_splits, slices, summing_threads, interleave, dealt, shared_bytes, p.type, p.narrow, p.wide,
//   p.groups, p.taps, p.stride, p.dilation, p.pad_left, p.flip, p.transposed, p.channels_last, p.cout, p.batch, p.strided.
#pragma once
#include "../common/narrow.cuh"
#include "../common/overlap.cuh"

//% local p = p.convolution or p
typedef @(p.type.cuda) T;

constexpr int NARROW = @(p.narrow.channels), WIDE = @(p.wide.channels), GROUPS = @(p.groups), NARROW_GROUP = NARROW / GROUPS, WIDE_GROUP = WIDE / GROUPS;
constexpr int TAPS = @(p.taps), STRIDE = @(p.stride), DILATION = @(p.dilation), PAD = @(p.pad_left), COUT = @(p.cout);
constexpr int SPLITS = @(splits), BIAS_SPLITS = @(bias_splits), SHARED_BYTES = @(shared_bytes);
constexpr bool HAS_PARTIALS = @(has_partials), SUMS_BIAS = @(sums_bias), FLIP = @(p.flip == 1), CHANNELS_LAST = @(p.channels_last);

// Which of COUNT channels has this place, when they are dealt out to HANDS sets that then lie one after another.
template <int COUNT, int HANDS> INLINE unsigned dealt(unsigned place) { return place % (COUNT / HANDS) * HANDS + place / (COUNT / HANDS); }

// A narrow channel has ROWS weights. They are numbered with INTERLEAVE wide channels side by side at each tap, in DEALT sets.
constexpr int ROWS = WIDE_GROUP * TAPS, INTERLEAVE = @(interleave), DEALT = @(dealt);
constexpr long long ELEMENTS = (long long)NARROW * ROWS;
static_assert(WIDE_GROUP % INTERLEAVE == 0, "the rows are whole sets of channels");
INLINE int channel_of(unsigned row) { return row / (INTERLEAVE * TAPS) * INTERLEAVE + dealt<INTERLEAVE, DEALT>(row % INTERLEAVE); }
INLINE int tap_of(unsigned row) { return row / INTERLEAVE % TAPS; }

struct Side {
    const T *data;
    int length, row_step;
    long long signal_step;

    INLINE const T *at(long long signal, long long channel, long long position = 0) const {
        return data + signal * signal_step + (CHANNELS_LAST ? position * row_step + channel : channel * row_step + position);
    }
};

//% local function side(name)
//%   local own = p[name]
//%   local packed = ("int(%s), (long long)%d * %s"):format(p.channels_last and own.channels or own.length, own.channels, own.length)
//%   return ("{%s, int(%s), %s}"):format(name, own.length, own.strided and "row_stride, batch_stride" or packed)
//% end
#define PROBLEM_PARAMETERS const T *narrow, const T *wide, T *dw, T *dbias, float *partials, int batch, int length@(p.strided == 1 and ", int row_stride, long long batch_stride" or "")
#define PROBLEM {@(side("narrow")), @(side("wide")), dw, dbias, partials, @(p.batch)}

struct Problem {
    Side narrow, wide;
    T *dw, *dbias;
    float *partials;
    int batch;

    INLINE void write(long long channel, unsigned row, float sum) const {
        dw[channel * ROWS + channel_of(row) * TAPS + (FLIP ? TAPS - 1 - tap_of(row) : tap_of(row))] = from_float<T>(sum);
    }

    // Takes one part of the sum for a narrow channel's row. Every part must come, even if it has no terms.
    INLINE void deliver(int split, long long channel, unsigned row, float sum) const {
        if constexpr (!HAS_PARTIALS) write(channel, row, sum);
        else partials[split * ELEMENTS + channel * ROWS + row] = sum;
    }

    INLINE float &bias_part(int split, long long channel) const { return partials[(HAS_PARTIALS ? SPLITS * ELEMENTS : 0) + channel * BIAS_SPLITS + split]; }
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

constexpr int SUMMING_THREADS = @(summing_threads);

// For each of the first ACROSS threads, the sum of the values of the threads that are a multiple of ACROSS beyond it.
template <int ACROSS> INLINE float sum_in_block(float value) {
    extern __shared__ __align__(16) float summands[];
    if constexpr (ACROSS == SUMMING_THREADS) return value;
    summands[threadIdx.x] = value;
    __syncthreads();
#pragma unroll
    for (int i = ACROSS; i < SUMMING_THREADS; i += ACROSS) value += threadIdx.x < ACROSS ? summands[threadIdx.x + i] : 0;
    return value;
}

//% if bias_splits > 0 and not sums_bias then
// A block makes one part of the bias's gradient, for one channel or with channels last for 32.
extern "C" __global__ void __launch_bounds__(SUMMING_THREADS) sum_dy(PROBLEM_PARAMETERS) {
    constexpr int ACROSS = CHANNELS_LAST ? 32 : 1, ALONG = SUMMING_THREADS / ACROSS, READS = 8, STRIPES = ceil_div(COUT, ACROSS);
    const Problem problem = PROBLEM;
    const Side &dy = problem.@(p.transposed == 1 and "wide" or "narrow");
    const int split = blockIdx.x / STRIPES, channel = blockIdx.x % STRIPES * ACROSS + threadIdx.x % ACROSS;
    float sum = 0;
    await_previous_kernel();
    for (Share<BIAS_SPLITS> share(split, problem.batch, ceil_div(dy.length, ALONG * READS)); share.remaining > 0 && channel < COUT; share.advance()) {
#pragma unroll
        for (int i = 0; i < READS; i++) {
            const int position = (share.step * READS + i) * ALONG + threadIdx.x / ACROSS;
            sum += position < dy.length ? to_float(*dy.at(share.signal, channel, position)) : 0;
        }
    }
    sum = sum_in_block<32>(sum);
    if (!CHANNELS_LAST) sum = sum_in_warp(sum);
    if (threadIdx.x < ACROSS && channel < COUT) problem.bias_part(split, channel) = sum;
}

//% end
// In the first blocks, SLICES threads share the parts of each weight. In the rest, a warp takes a channel of the bias.
extern "C" __global__ void __launch_bounds__(SUMMING_THREADS) sum_parts(PROBLEM_PARAMETERS) {
    constexpr int SLICES = @(slices), ACROSS = SUMMING_THREADS / SLICES;
    constexpr long long WEIGHT_BLOCKS = HAS_PARTIALS ? (ELEMENTS + ACROSS - 1) / ACROSS : 0;
    const Problem problem = PROBLEM;
    float sum = 0;
    await_previous_kernel();
    if ((long long)blockIdx.x < WEIGHT_BLOCKS) {
        const long long element = (long long)blockIdx.x * ACROSS + threadIdx.x % ACROSS;
#pragma unroll 8
        for (int split = threadIdx.x / ACROSS; split < SPLITS; split += SLICES) sum += element < ELEMENTS ? partials[split * ELEMENTS + element] : 0;
        sum = sum_in_block<ACROSS>(sum);
        if (threadIdx.x < ACROSS && element < ELEMENTS) problem.write(element / ROWS, element % ROWS, sum);
    } else if (const long long channel = (blockIdx.x - WEIGHT_BLOCKS) * (SUMMING_THREADS / 32) + threadIdx.x / 32; channel < COUT) {
        for (int split = threadIdx.x % 32; split < BIAS_SPLITS; split += 32) sum += problem.bias_part(split, channel);
        sum = sum_in_warp(sum);
        if (threadIdx.x % 32 == 0) dbias[channel] = from_float<T>(sum);
    }
}
