// A convolution as a batch of products, one for each signal and group, for GEMM's tensor-core families.
//
// With channels last, the inputs under one position of the filter are a row of a matrix whose rows
// overlap: row o starts at input o * STRIDE, and k runs through TAP_CHANNELS channels for each tap. So the only
// work before the product is to put the weights in that order, and to turn and pad the signal. TMA
// pads by itself, and reads a signal that already has its channels last where it lies.
// Reads: p.convolution, p.repack_shared_bytes, p.tap_channels, p.in_place.
#pragma once
#include "../common/overlap.cuh"
#include "../gemm/problem.cuh"
#include "layer.cuh"
#include "repack_signal.cuh"

typedef TypeA T;
static_assert(OPERANDS_ALIKE && REPACK_SHARED_BYTES<T> == @(p.repack_shared_bytes), "the space counts the same bytes");

//% local conv = p.convolution
constexpr int TAP_CHANNELS = @(p.tap_channels);
constexpr bool IN_PLACE = @(p.in_place);

// The output's rows are C's, so the layout decides which operand is which.
constexpr Matrix SIGNAL = CHANNELS_LAST ? A : B, WEIGHTS = CHANNELS_LAST ? B : A;

struct Addressing {
    template <Matrix M> static INLINE long long start(const Problem &problem, int batch) {
        if (M == C && CHANNELS_LAST) return (long long)(batch / GROUPS) * problem.m * COUT + batch % GROUPS * GROUP_COUT;
        return (M == WEIGHTS ? batch % GROUPS : batch) * problem.batch_stride[M];
    }

    template <Matrix M> static INLINE int along_row(int k) { return M == SIGNAL && DILATION > 1 ? k + unsigned(k) / TAP_CHANNELS * ((DILATION - 1) * TAP_CHANNELS) : k; }
    static INLINE int first_bias(int batch) { return batch % GROUPS * GROUP_COUT; }

    template <Matrix M> static INLINE Corner<4> corner(const Problem &, int batch, int row, int column) {
        const int group = batch % GROUPS, signal = M == WEIGHTS ? 0 : batch / GROUPS;
        if (M == SIGNAL && IN_PLACE) return {int(unsigned(column) % TAP_CHANNELS), row * STRIDE + int(unsigned(column) / TAP_CHANNELS) * DILATION - PAD, group, signal};
        return {along_row<M>(column), row, group, signal};
    }
};

//% if conv.phases > 1 then
// Here a filter is one phase of an output channel, and TAPS are a phase's. Later inputs meet earlier taps.
INLINE T weight_of_phase(const T *w, long long filter, int channel, int tap) {
    const int of_all = filter % PHASES + (TAPS - 1 - tap) * PHASES;
    return of_all < FILTER_TAPS ? w[weight_index(filter / PHASES, channel, of_all)] : T{};
}

//% end
// A thread gathers 16 bytes of channels. Its neighbours take the next taps, which lie between them.
INLINE void repack_weights(const T *w, T *copy, unsigned long long index) {
    constexpr int N = 16 / sizeof(T);
    const int tap = index % TAPS, channel = index / TAPS % (TAP_CHANNELS / N) * N;
    const long long filter = index / TAPS / (TAP_CHANNELS / N);
    if (filter >= COUT@(conv.phases > 1 and " * PHASES" or "")) return;
    Vector<T, N> channels = {};
#pragma unroll
    for (int i = 0; i < N; i++)
        if (channel + i < GROUP_CIN) channels.at[i] = @(conv.phases > 1 and "weight_of_phase(w, filter, channel + i, tap)" or "w[weight_index(filter, channel + i, tap)]");
    vector_at<N>(copy + (filter * TAPS + tap) * TAP_CHANNELS + channel) = channels;
}

extern "C" __global__ void __launch_bounds__(REPACK_THREADS)
repack(const T *w, T *weights, unsigned weight_blocks, const T *x, T *signal, int length, int padded
//% if conv.strided == 1 then
       , int row_stride, long long batch_stride) {
//% else
       ) {
    const int row_stride = CHANNELS_LAST ? CIN : length;
    const long long batch_stride = (long long)CIN * length;
//% end
    await_previous_kernel();
    if (IN_PLACE || blockIdx.x < weight_blocks) repack_weights(w, weights, blockIdx.x * (unsigned long long)REPACK_THREADS + threadIdx.x);
    else repack_signal<GROUPS, GROUP_CIN, TAP_CHANNELS, PAD, CHANNELS_LAST>(x, signal, length, padded, row_stride, batch_stride, blockIdx.x - weight_blocks);
}
