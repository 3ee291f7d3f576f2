// The inner step of a product on CUDA cores.
#pragma once
#include "basics.cuh"

// Adds row(i) * column(j) to each sum. It goes back and forth, along the rows or DOWN the columns, so
// that each multiply reuses an operand of the one before. The operand that changes should come from
// vectors: its register banks then alternate, and the compiler keeps the accumulators in the opposite ones.
template <int ROWS, int COLUMNS, bool DOWN, typename Accumulator, typename Row, typename Column>
INLINE void add_outer_product(Accumulator *accumulators, Row row, Column column) {
    constexpr int LINES = DOWN ? COLUMNS : ROWS, LENGTH = DOWN ? ROWS : COLUMNS;
#pragma unroll
    for (int line = 0; line < LINES; line++) {
#pragma unroll
        for (int step = 0; step < LENGTH; step++) {
            const int place = line % 2 ? LENGTH - 1 - step : step, i = DOWN ? place : line, j = DOWN ? line : place;
            accumulators[i * COLUMNS + j] += row(i) * column(j);
        }
    }
}

// Sums that are stored as vectors would have to lie in those vectors' banks through the whole loop.
// An addition, which the compiler may not drop, lets them move afterwards.
template <int COUNT, typename Accumulator> INLINE void free_banks(Accumulator (&accumulators)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) accumulators[i] += 0;
}
