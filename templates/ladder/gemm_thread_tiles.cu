// A thread works out a square of SIDE x SIDE elements as a sum of outer products: 2 * SIDE values
// from shared memory give SIDE * SIDE products.
#include "gemm_tiles.cuh"

constexpr int TILE = @(tile), TILE_K = @(tile_k), SIDE = @(side), ACROSS = TILE / SIDE, THREADS = ACROSS * ACROSS;

extern "C" __global__ void __launch_bounds__(THREADS) gemm(PARAMETERS) {
    __shared__ float tile_a[TILE][TILE_K], tile_b[TILE_K][TILE];
    const Product p = PRODUCT;
    const Tile tile(p, TILE, TILE);
    const int y = threadIdx.x / ACROSS * SIDE, x = threadIdx.x % ACROSS * SIDE;
    float sums[SIDE][SIDE] = {};
    for (int first = 0; first < p.k; first += TILE_K) {
        fetch<THREADS>(p, tile, first, tile_a, tile_b);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TILE_K; i++)
            for (int row = 0; row < SIDE; row++)
                for (int column = 0; column < SIDE; column++) sums[row][column] += tile_a[y + row][i] * tile_b[i][x + column];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; i++) p.store(tile.top + y + i / SIDE, tile.left + x + i % SIDE, sums[i / SIDE][i % SIDE]);
}
