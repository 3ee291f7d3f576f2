// The weights' gradient as GEMM's wgmma kernel, with a product for each group and tap. Its rows are the narrow side's
// channels, its columns the wide side's, and k runs through the positions of one signal after another.
//
// TMA cannot start inside a 16-byte unit, so a tap can shift a side only where its positions are rows. A side that
// has them along its rows is read as it lies if it is aligned and never shifted. Otherwise a first launch turns it.
// Reads: p.convolution, p.positions, p.a, p.b.
#include "../common/narrow.cuh"
#include "../common/overlap.cuh"
#include "repack_signal.cuh"

//% local narrow, wide = p.a, p.b
namespace layer {
#include "weights.cuh"

constexpr int NARROW_PITCH = @(narrow.pitch or 0), WIDE_PITCH = @(wide.pitch or 0); // of a copy, or 0 if there is none

extern "C" __global__ void __launch_bounds__(REPACK_THREADS) repack(PROBLEM_PARAMETERS, T *narrow_copy, T *wide_copy, unsigned narrow_blocks) {
    const Problem problem = PROBLEM;
    const Side &n = problem.narrow, &w = problem.wide;
    await_previous_kernel();
    if constexpr (NARROW_PITCH > 0)
        if (blockIdx.x < narrow_blocks)
            repack_signal<GROUPS, NARROW_GROUP, NARROW_PITCH, 0, CHANNELS_LAST>(n.data, narrow_copy, n.length, n.length, n.row_step, n.signal_step, blockIdx.x);
    if constexpr (WIDE_PITCH > 0)
        if (blockIdx.x >= narrow_blocks)
            repack_signal<GROUPS, WIDE_GROUP, WIDE_PITCH, PAD, CHANNELS_LAST>(w.data, wide_copy, w.length, (n.length - 1) * STRIDE + (TAPS - 1) * DILATION + 1,
                                                                              w.row_step, w.signal_step, blockIdx.x - narrow_blocks);
}
} // namespace layer

using layer::repack;
using layer::sum_parts;
@(p.convolution.bias == 1 and "using layer::sum_dy;" or "")

#undef PROBLEM_PARAMETERS
#undef PROBLEM
#include "../gemm/problem.cuh"

struct Addressing {
    // C starts at one part of a product, among the partial sums.
    template <Matrix M> static INLINE long long start(const Problem &, int batch) {
        using namespace layer;
        const long long product = batch / SPLITS;
        return batch % SPLITS * ELEMENTS + product / TAPS * NARROW_GROUP * ROWS + product % TAPS * WIDE_GROUP;
    }

    template <Matrix M> static INLINE int along_row(int k) { return k; }
    static INLINE int first_bias(int) { return 0; }

    // A signal takes whole steps of k, and B's leading dimension says how much that is.
    static INLINE unsigned per_signal(const Problem &problem) { return @(is_range(p.positions) and "problem.leading[B]" or p.positions); }

    template <Matrix M> static INLINE Corner<4> corner(const Problem &problem, int batch, int row, int column) {
        constexpr bool K_MAJOR = M == A ? A_K_MAJOR : B_K_MAJOR;
        const unsigned k = K_MAJOR ? column : row;
        const int signal = k / per_signal(problem), group = batch / layer::TAPS, shift = batch % layer::TAPS * layer::DILATION;
        int position = k % per_signal(problem), channel = K_MAJOR ? row : column;
        if (M == B && layer::WIDE_PITCH > 0) channel += shift * layer::WIDE_PITCH; // the rows of that copy overlap
        else if (M == B) position = position * layer::STRIDE + shift - layer::PAD;
        return {K_MAJOR ? position : channel, K_MAJOR ? channel : position, group, signal};
    }
};

#include "../gemm/wgmma.cu"
