// With scales=block, each step's sums have factors of their own: one for each row of A, and one for each set of the
// tile's columns of B. A gate's second half has its sets after those of the first.
// Reads: p.scales.
#pragma once
#include "schedule.cuh"

//% if p.scales == "block" then
constexpr int SET_COLUMNS = gcd(TILE_N, 128), SETS = HALVES * TILE_N / SET_COLUMNS;
static_assert(TILE_K == 128 && SETS <= 32, "a step of a set lies in one block of B, and a lane fetches its factor");

// Where a step's factors are. A row or a column beyond the last repeats the last.
struct ScaleSource {
    const Problem &problem;
    const Piece &piece;
    int step;

    INLINE const float *of_row(int row) const {
        return problem.scale_a + (long long)(piece.first_k / 128 + step) * problem.all_rows + min(piece.row + row, problem.m - 1);
    }

    INLINE const float *of_set(unsigned set) const {
        const int half = HALVES == 1 ? 0 : set * SET_COLUMNS / TILE_N, column = piece.column + set * SET_COLUMNS % TILE_N;
        const int columns = ceil_div(problem.n, 128), strip = (piece.batch * HALVES + half) * columns + min(column / 128, columns - 1);
        return problem.scale_b + (long long)strip * ceil_div(problem.k, 128) + piece.first_k / 128 + step;
    }
};

// Those of a lane that has two rows, 8 apart, in each of STRIPS strips that are APART rows apart.
template <int STRIPS, int APART> struct BlockScales {
    float products[SETS][2 * STRIPS];

    template <typename Source> INLINE BlockScales(const Source &source, int first_row) {
#pragma unroll
        for (int i = 0; i < 2 * STRIPS * SETS; i++)
            products[i % SETS][i / SETS] = *source.of_row(first_row + i / SETS / 2 * APART + i / SETS % 2 * 8) * *source.of_set(i % SETS);
    }

    // For accumulator i of a strip's set.
    INLINE float of(int strip, int set, int i) const { return products[set][2 * strip + i / 2 % 2]; }
};
//% end
