// The inner step of a product on CUDA cores.
#pragma once
#include "basics.cuh"

// Adds row(i) * column(j) to each sum. It goes back and forth, so that each multiply reuses an operand
// of the one before, which spares the register banks.
template <int ROWS, int COLUMNS, typename Sum, typename Row, typename Column>
INLINE void add_outer_product(Sum *sums, Row row, Column column) {
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
#pragma unroll
        for (int step = 0; step < COLUMNS; step++) {
            const int j = i % 2 ? COLUMNS - 1 - step : step;
            sums[i * COLUMNS + j] += row(i) * column(j);
        }
    }
}
