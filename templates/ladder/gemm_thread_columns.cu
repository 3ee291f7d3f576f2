// A thread works out ROWS elements in one column. An element of B, once in a register, serves them all.
#include "gemm_tiles.cuh"

constexpr int TILE = @(tile), TILE_K = @(tile_k), ROWS = @(rows), THREADS = TILE * TILE / ROWS;

extern "C" __global__ void __launch_bounds__(THREADS) gemm(PARAMETERS) {
    __shared__ float tile_a[TILE][TILE_K], tile_b[TILE_K][TILE];
    const Product p = PRODUCT;
    const Tile tile(p, TILE, TILE);
    const int y = threadIdx.x / TILE * ROWS, x = threadIdx.x % TILE;
    float sums[ROWS] = {};
    for (int first = 0; first < p.k; first += TILE_K) {
        fetch<THREADS>(p, tile, first, tile_a, tile_b);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TILE_K; i++)
            for (int row = 0; row < ROWS; row++) sums[row] += tile_a[y + row][i] * tile_b[i][x];
        __syncthreads();
    }
#pragma unroll
    for (int row = 0; row < ROWS; row++) p.store(tile.top + y + row, tile.left + x, sums[row]);
}
