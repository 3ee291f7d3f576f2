// A thread for each element of C. A warp's threads go down a column, so each of its loads from A
// touches 32 different rows, and uses 4 bytes of every 32 that it fetches.
#include "gemm.cuh"

extern "C" __global__ void gemm(PARAMETERS) {
    const Product p = PRODUCT;
    const Tile tile(p, 32, @(warps));
    const int row = tile.top + threadIdx.x % 32, column = tile.left + threadIdx.x / 32;
    if (row >= p.m || column >= p.n) return;
    float sum = 0;
    for (int i = 0; i < p.k; i++) sum += a[row * lda + i] * b[i * ldb + column];
    p.store(row, column, sum);
}
