// Copies a block's next tiles of A and B to shared memory, an element at a time.
#pragma once
#include "gemm.cuh"

template <int THREADS, int TILE, int TILE_K>
__device__ void fetch(const Product &p, Tile tile, int first, float (&tile_a)[TILE][TILE_K], float (&tile_b)[TILE_K][TILE]) {
    __builtin_assume(threadIdx.x < THREADS);
#pragma unroll
    for (int i = threadIdx.x; i < TILE * TILE_K; i += THREADS) {
        tile_a[i / TILE_K][i % TILE_K] = p.a_at(tile.top + i / TILE_K, first + i % TILE_K);
        tile_b[i / TILE][i % TILE] = p.b_at(first + i / TILE, tile.left + i % TILE);
    }
}
