// With scales=block, each step's sums have factors of their own: one for each row of A, and one for the tile's columns of B.
// Reads: p.scales.
#pragma once
#include "schedule.cuh"

//% if p.scales == "block" then
// Those of a lane that has two rows, 8 apart, in each of STRIPS strips that are APART rows apart.
template <int STRIPS, int APART> struct BlockScales {
    static_assert(TILE_K == 128 && 128 % TILE_N == 0, "a step of a tile lies in one block of B");
    float of_rows[2 * STRIPS], of_halves[HALVES];

    // A step beyond the last repeats the last.
    INLINE BlockScales(const Problem &problem, const Piece &piece, int first_row, int step) {
        const int blocks = ceil_div(problem.k, 128), block = min(piece.first_k / 128 + step, blocks - 1), columns = ceil_div(problem.n, 128);
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++)
            of_rows[i] = problem.scale_a[(long long)block * problem.all_rows + min(piece.row + first_row + i / 2 * APART + i % 2 * 8, problem.m - 1)];
#pragma unroll
        for (int half = 0; half < HALVES; half++)
            of_halves[half] = problem.scale_b[((long long)(piece.batch * HALVES + half) * columns + min(piece.column / 128, columns - 1)) * blocks + block];
    }

    // For accumulator i of a strip's half.
    INLINE float of(int strip, int half, int i) const { return of_rows[2 * strip + i / 2 % 2] * of_halves[half]; }
};
//% end
