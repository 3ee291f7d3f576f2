// The layer that a kernel computes: a forward pass, or an input's gradient posed as one.
//
// With one phase, output o of a channel sums weight t times input o * STRIDE + t * DILATION - PAD, over the taps
// and the channels of its group; other inputs are zero. With more, the filter is spread over the output instead:
// weight t times input i is a term of output i * PHASES + t * DILATION - PAD.
// Reads: these fields of p.convolution, or else of p: cin, cout, groups, taps, filter_taps, stride, phases, dilation,
//   pad_left, flip, swapped, channels_last.
#pragma once
#include "../common/basics.cuh"

//% local layer = p.convolution or p
constexpr int CIN = @(layer.cin), COUT = @(layer.cout), GROUPS = @(layer.groups), GROUP_CIN = CIN / GROUPS, GROUP_COUT = COUT / GROUPS;
constexpr int TAPS = @(layer.taps), STRIDE = @(layer.stride), PHASES = @(layer.phases), DILATION = @(layer.dilation), PAD = @(layer.pad_left);
constexpr int FILTER_TAPS = @(layer.filter_taps); // more than TAPS where a kernel takes one phase's taps at a time
constexpr bool FLIP = @(layer.flip), CHANNELS_LAST = @(layer.channels_last);
constexpr bool SWAPPED = @(layer.swapped); // whether the weights lie by input channel first

// Where a weight lies. `filter` is the output channel, and `channel` counts within its group.
INLINE long long weight_index(long long filter, int channel, int tap) {
    const long long pair = SWAPPED ? (filter / GROUP_COUT * GROUP_CIN + channel) * GROUP_COUT + filter % GROUP_COUT : filter * GROUP_CIN + channel;
    return pair * FILTER_TAPS + (FLIP ? FILTER_TAPS - 1 - tap : tap);
}
