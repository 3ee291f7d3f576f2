// A block copies square tiles of A and B to shared memory, so that each element that it fetches is
// used TILE times. Each product still takes two operands from shared memory.
#include "gemm.cuh"

constexpr int TILE = @(tile);

extern "C" __global__ void __launch_bounds__(TILE * TILE) gemm(PARAMETERS) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    const Product p = PRODUCT;
    const Tile tile(p, TILE, TILE);
    const int y = threadIdx.x / TILE, x = threadIdx.x % TILE;
    float sum = 0;
    for (int first = 0; first < p.k; first += TILE) {
        tile_a[y][x] = p.a_at(tile.top + y, first + x);
        tile_b[y][x] = p.b_at(first + y, tile.left + x);
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += tile_a[y][i] * tile_b[i][x];
        __syncthreads();
    }
    p.store(tile.top + y, tile.left + x, sum);
}
