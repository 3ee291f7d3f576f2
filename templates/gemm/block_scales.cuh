// With scales=block, each step's sums have factors of their own: one for each row of A, and one for the tile's columns of B.
// Reads: p.scales.
#pragma once
#include "../common/async_copy.cuh"
#include "schedule.cuh"

//% if p.scales == "block" then
static_assert(TILE_K == 128 && 128 % TILE_N == 0, "a step of a tile lies in one block of B");

// Where a step's factors are. A row or a column beyond the last repeats the last.
struct ScaleSource {
    const Problem &problem;
    const Piece &piece;
    int step;

    INLINE const float *of_row(int row) const {
        return problem.scale_a + (long long)(piece.first_k / 128 + step) * problem.all_rows + min(piece.row + row, problem.m - 1);
    }

    INLINE const float *of_half(int half) const {
        const int columns = ceil_div(problem.n, 128), strip = (piece.batch * HALVES + half) * columns + min(piece.column / 128, columns - 1);
        return problem.scale_b + (long long)strip * ceil_div(problem.k, 128) + piece.first_k / 128 + step;
    }
};

// The same factors in shared memory, which they reach with the step's tiles.
struct StagedScales {
    static constexpr int COUNT = TILE_M + HALVES;
    float *factors;

    INLINE const float *of_row(int row) const { return factors + row; }
    INLINE const float *of_half(int half) const { return factors + TILE_M + half; }

    INLINE void fetch(const ScaleSource &source, unsigned lane) const {
#pragma unroll
        for (int row = 0; row < TILE_M; row += 32) copy_async<1>(factors + row + lane, source.of_row(row + lane), 1);
        if (lane < HALVES) copy_async<1>(factors + TILE_M + lane, source.of_half(lane), 1);
    }
};

// Those of a lane that has two rows, 8 apart, in each of STRIPS strips that are APART rows apart.
template <int STRIPS, int APART> struct BlockScales {
    float products[HALVES][2 * STRIPS];

    template <typename Source> INLINE BlockScales(const Source &source, int first_row) {
#pragma unroll
        for (int i = 0; i < 2 * STRIPS * HALVES; i++)
            products[i % HALVES][i / HALVES] = *source.of_row(first_row + i / HALVES / 2 * APART + i / HALVES % 2 * 8) * *source.of_half(i % HALVES);
    }

    // For accumulator i of a strip's half.
    INLINE float of(int strip, int half, int i) const { return products[half][2 * strip + i / 2 % 2]; }
};
//% end
