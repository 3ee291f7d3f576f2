// What the families for the weights' gradient share. Element (n, c, t) of dw sums, over the batch and the positions i,
//     narrow[n][i] * wide[c][i * STRIDE + t * DILATION - PAD]
// where c is a channel of n's group. In a plain layer the narrow side is dy and the wide side is x. In a transposed layer
// it is the other way round.
//
// That sum is long and dw is small, so a family divides it into SPLITS parts. sum_parts adds those in a fixed order, so
// results repeat bit for bit. The bias's gradient is summed in the same way. Its parts come from the family's kernel if
// that SUMS_BIAS, and otherwise from a second pass over dy.
// Reads: splits, has_partials, sums_bias, bias_splits, slices, interleave, dealt, shared_bytes, p.narrow, p.wide,
//   p.groups, p.taps, p.stride, p.dilation, p.pad_left, p.flip, p.transposed, p.channels_last, p.batch, p.strided.
#pragma once
#include "sums.cuh"

//% local p = p.convolution or p
constexpr int NARROW = @(p.narrow.channels), WIDE = @(p.wide.channels), GROUPS = @(p.groups), NARROW_GROUP = NARROW / GROUPS, WIDE_GROUP = WIDE / GROUPS;
constexpr int TAPS = @(p.taps), STRIDE = @(p.stride), DILATION = @(p.dilation), PAD = @(p.pad_left);
constexpr int SPLITS = @(splits), SHARED_BYTES = @(shared_bytes);
constexpr bool HAS_PARTIALS = @(has_partials), SUMS_BIAS = @(sums_bias), FLIP = @(p.flip == 1);

// Which of COUNT channels has this place, when they are dealt out to HANDS sets that then lie one after another.
template <int COUNT, int HANDS> INLINE unsigned dealt(unsigned place) { return place % (COUNT / HANDS) * HANDS + place / (COUNT / HANDS); }

// A narrow channel has ROWS weights. They are numbered with INTERLEAVE wide channels side by side at each tap, in DEALT sets.
constexpr int ROWS = WIDE_GROUP * TAPS, INTERLEAVE = @(interleave), DEALT = @(dealt);
constexpr long long ELEMENTS = (long long)NARROW * ROWS;
static_assert(WIDE_GROUP % INTERLEAVE == 0, "the rows are whole sets of channels");
INLINE int channel_of(unsigned row) { return row / (INTERLEAVE * TAPS) * INTERLEAVE + dealt<INTERLEAVE, DEALT>(row % INTERLEAVE); }
INLINE int tap_of(unsigned row) { return row / INTERLEAVE % TAPS; }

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

    INLINE float *bias_parts() const { return partials + (HAS_PARTIALS ? SPLITS * ELEMENTS : 0); }
    INLINE float &bias_part(int split, long long channel) const { return bias_parts()[channel * BIAS_SPLITS + split]; }
};

//% if bias_splits > 0 and not sums_bias then
extern "C" __global__ void __launch_bounds__(SUMMING_THREADS, 2) sum_dy(PROBLEM_PARAMETERS) {
    const Problem problem = PROBLEM;
    await_previous_kernel();
    make_bias_part(problem.@(p.transposed == 1 and "wide" or "narrow"), problem.batch, problem.bias_parts());
}

//% end
// In the first blocks, SLICES threads share the parts of each weight. The rest finish the bias's gradient.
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
        sum = sum_in_block<ACROSS>({sum});
        if (threadIdx.x < ACROSS && element < ELEMENTS) problem.write(element / ROWS, element % ROWS, sum);
    } else {
        add_bias_parts(problem.bias_parts(), dbias, blockIdx.x - WEIGHT_BLOCKS);
    }
}
