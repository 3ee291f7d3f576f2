// The same loop, but a warp's threads go along a row. They all read one element of A, and 128
// neighbouring bytes of B.
#include "gemm.cuh"

extern "C" __global__ void gemm(PARAMETERS) {
    const Product p = PRODUCT;
    const Tile tile(p, @(warps), 32);
    const int row = tile.top + threadIdx.x / 32, column = tile.left + threadIdx.x % 32;
    if (row >= p.m || column >= p.n) return;
    float sum = 0;
    for (int i = 0; i < p.k; i++) sum += a[row * lda + i] * b[i * ldb + column];
    p.store(row, column, sum);
}
