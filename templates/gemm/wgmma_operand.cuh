// One operand's tiles on their way into shared memory by TMA, laid out as wgmma reads them.
// Reads: panel, p.rank, p.planes.
#pragma once
#include "../common/overlap.cuh"
#include "../common/tma.cuh"
#include "../common/wgmma.cuh"
#include "schedule.cuh"

constexpr int PLANES = @(p.planes); // two if the operands are split

//% define_tma(p.rank)

// A tile of EXTENT positions (rows of A, columns of B), as panels of swizzled rows. A K-major tile has a
// panel for each plane, with a row for each position. Otherwise a panel has 64 or 32 positions, and a row
// for each k. Each of the SHARERS blocks that need the tile loads some rows of every panel.
template <Matrix M, int EXTENT, bool K_MAJOR, int SHARERS> struct TmaOperand {
    typedef typename Stored<M>::Type T;
    static constexpr int ROW_BYTES = K_MAJOR || M == A ? 128 : @(panel) * sizeof(T), ROW = ROW_BYTES / sizeof(T);
    static constexpr int ROWS = K_MAJOR ? EXTENT : TILE_K, PANELS = K_MAJOR ? PLANES : ceil_div(EXTENT, ROW);
    static constexpr int PANEL_BYTES = ROWS * ROW_BYTES, BYTES = PANELS * PANEL_BYTES;
    static_assert(ROWS % (8 * SHARERS) == 0, "the swizzle repeats every 8 rows");

    // Calls visit(offset in the tile, corner) for each of this block's boxes.
    template <typename Visit> static INLINE void for_each_box(const Problem &problem, const Piece &piece, int step, Visit visit) {
        const int row = blockIdx.x % SHARERS * (ROWS / SHARERS), position = M == A ? piece.row : piece.column;
        const int k = piece.first_k + step * TILE_K;
#pragma unroll
        for (int panel = 0; panel < PANELS; panel++)
            visit(panel * PANEL_BYTES + row * ROW_BYTES,
                  Addressing::corner<M>(problem, piece.batch, (K_MAJOR ? position : k) + row, (K_MAJOR ? PLANES * k : position) + ROW * panel));
    }

    static INLINE void fetch(unsigned tile, const TensorMap &map, const Problem &problem, const Piece &piece, int step, Barrier full) {
        for_each_box(problem, piece, step, [&](int offset, Corner<@(p.rank)> corner) { tma_load<SHARERS>(tile + offset, map, corner, full); });
    }

    // The descriptor for one instruction, which takes a quarter of a step. `position` is a multiple of 64.
    static INLINE unsigned long long describe(unsigned tile, int position, int quarter, int plane) {
        return operand_descriptor<ROW_BYTES>(tile + position * 128, PANEL_BYTES) + ((plane * PANEL_BYTES + quarter * (K_MAJOR ? 32 : 16 * ROW_BYTES)) >> 4);
    }
};

// TMA cannot start before its tensor map has arrived, which takes as long as a load. Meanwhile THREADS
// threads ask the L2 cache for the first STEPS of a piece. Blocks that need the same tile divide its rows.
template <Matrix M, int STEPS, int THREADS> INLINE void warm_up(const Problem &problem, const Piece &piece, unsigned thread) {
    typedef typename Stored<M>::Type T;
    constexpr bool K_MAJOR = M == A ? A_K_MAJOR : B_K_MAJOR;
    constexpr int EXTENT = M == A ? TILE_M : TILE_N, OTHER_EXTENT = M == A ? TILE_N : TILE_M, LINE = 64 / sizeof(T); // a miss fetches 64 bytes
    constexpr unsigned ROWS = K_MAJOR ? EXTENT : STEPS * TILE_K, LINES = ceil_div(K_MAJOR ? STEPS * TILE_K : EXTENT, LINE);
    const int position = M == A ? piece.row : piece.column, positions = (M == A ? problem.m : problem.n) - position;
    const int depth = min(piece.steps * TILE_K, problem.k - piece.first_k);
    const unsigned sharers = ceil_div(M == A ? problem.n : problem.m, OTHER_EXTENT), own = (M == A ? piece.column : piece.row) / OTHER_EXTENT;
    const T *const corner = problem.operand<M>() + Addressing::start<M>(problem, piece.batch) +
                            (long long)(K_MAJOR ? position : piece.first_k) * problem.leading[M] + (K_MAJOR ? piece.first_k : position);
#pragma unroll 1
    for (unsigned line = thread; line / LINES * sharers + own < ROWS; line += THREADS) {
        const int row = line / LINES * sharers + own, column = line % LINES * LINE;
        if (row < (K_MAJOR ? positions : depth) && column < (K_MAJOR ? depth : positions)) prefetch_line(corner + (long long)row * problem.leading[M] + column);
    }
}
