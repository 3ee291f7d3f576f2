// A copy of a signal with its channels last, in which the inputs under a filter lie together.
#pragma once
#include "../common/repack.cuh"

// Makes one tile of it. Each signal and group has `padded` rows of PITCH elements, and the signal starts at row PAD.
template <int GROUPS, int CHANNELS, int PITCH, int PAD, bool CHANNELS_LAST, typename T>
INLINE void repack_signal(const T *x, T *copy, int length, int padded, int row_stride, long long batch_stride, unsigned tile) {
    constexpr unsigned ACROSS = ceil_div(PITCH, REPACK_TILE);
    const unsigned down = ceil_div(padded, REPACK_TILE);
    const long long matrix = tile / ACROSS / down;
    x += matrix / GROUPS * batch_stride + matrix % GROUPS * CHANNELS * (CHANNELS_LAST ? 1 : row_stride);
    repack_tile<CHANNELS_LAST>(x, row_stride, length, CHANNELS, int(tile / ACROSS % down * REPACK_TILE) - PAD, tile % ACROSS * REPACK_TILE,
                               [&](int position, int channel, const Vector<T, 16 / sizeof(T)> &channels) {
                                   if (position + PAD < padded && channel < PITCH)
                                       vector_at<16 / sizeof(T)>(copy + (matrix * padded + position + PAD) * PITCH + channel) = channels;
                               });
}
