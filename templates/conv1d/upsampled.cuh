// A signal with UP - 1 zeros between its samples. Only every PERIOD-th tap of an output meets a sample.
// Reads: p.up, p.period, p.inverse.
#pragma once
#include "problem.cuh"

constexpr int UP = @(p.up), PERIOD = @(p.period), COMMON = UP / PERIOD; // COMMON divides the distance between any two taps

INLINE Sum direct_sum(const Problem &problem, long long signal, int channel, int output) {
    const long long start = (long long)output * STRIDE - PAD, row_step = problem.row_step();
    const long long channel_step = CHANNELS_LAST ? 1 : row_step, position_step = CHANNELS_LAST ? row_step : 1;
    const T *const inputs = problem.signal(signal) + channel / GROUP_COUT * GROUP_CIN * channel_step;
    const unsigned short_by = (UP - start % UP) % UP; // of the next sample
    Sum sum = {};
    for (int tap = short_by % COMMON ? TAPS : short_by / COMMON * @(p.inverse)u % PERIOD; tap < TAPS; tap += PERIOD) {
        const long long sample = (start + (long long)tap * DILATION) / UP;
        for (int c = 0; c < GROUP_CIN && sample >= 0 && sample < problem.length; c++)
            add_product(sum, widened(problem.w[weight_index(channel, c, tap)]), widened(inputs[c * channel_step + sample * position_step]));
    }
    return sum;
}
