// What the conv1d families share. Output o of a channel sums weight t times input
// o * STRIDE + t * DILATION - PAD, over the taps and the channels of its group; other inputs are zero.
// Reads: shared_bytes, p.type, p.cin, p.cout, p.groups, p.taps, p.stride, p.dilation, p.pad_left,
//   p.flip, p.bias, p.batch, p.length, p.outputs, p.activation, p.strided.
#pragma once
#include "../common/activation.cuh"
#include "../common/narrow.cuh"
#include "../common/overlap.cuh"

typedef @(p.type.cuda) T;

constexpr int CIN = @(p.cin), COUT = @(p.cout), GROUPS = @(p.groups), GROUP_CIN = CIN / GROUPS, GROUP_COUT = COUT / GROUPS;
constexpr int TAPS = @(p.taps), STRIDE = @(p.stride), DILATION = @(p.dilation), PAD = @(p.pad_left);
constexpr int SHARED_BYTES = @(shared_bytes); // that the launch gives a block
constexpr bool FLIP = @(p.flip), BIAS = @(p.bias), STRIDED = @(p.strided == 1);

// A size that is not a range is compiled in, and its parameter goes unused.
//% if p.strided == 1 then
#define PROBLEM_PARAMETERS const T *x, const T *w, const T *bias, T *y, int batch, int length, int row_stride, long long batch_stride
#define PROBLEM {x, w, bias, y, @(p.batch), @(p.length), int(@(p.outputs)), row_stride, batch_stride}
//% else
#define PROBLEM_PARAMETERS const T *x, const T *w, const T *bias, T *y, int batch, int length
#define PROBLEM {x, w, bias, y, @(p.batch), @(p.length), int(@(p.outputs))}
//% end

struct Problem {
    const T *x, *w, *bias;
    T *y;
    int batch, length, outputs;
    int row_stride;         // these two only if STRIDED
    long long batch_stride;

    // A row of x is a channel, or with channels last the channels at one position.
    template <bool CHANNELS_LAST> INLINE int row_step() const { return STRIDED ? row_stride : CHANNELS_LAST ? CIN : length; }
    INLINE const T *signal(long long index) const { return x + (STRIDED ? index * batch_stride : index * CIN * length); }

    // A tap of a filter that has one input channel.
    INLINE float weight(int channel, int tap) const { return to_float(read_constant(w + (long long)channel * TAPS + (FLIP ? TAPS - 1 - tap : tap))); }

    INLINE float finish(float sum, int channel) const {
        return activate(Activation::@(p.activation), BIAS ? sum + to_float(read_constant(bias + channel)) : sum);
    }
};

// A signal and the output channel that reads it, where each has one input channel and lies in one piece.
struct Row {
    const T *x;
    T *y;
    int channel;

    INLINE Row(const Problem &problem, unsigned row)
        : x(STRIDED ? problem.signal(row / COUT) + (long long)(row % COUT / GROUP_COUT) * problem.row_stride
                    : problem.x + (long long)(row / GROUP_COUT) * problem.length),
          y(problem.y + (long long)row * problem.outputs), channel(row % COUT) {}
};
