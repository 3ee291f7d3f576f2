// Loads are 16 bytes wide. A is transposed on its way to shared memory, so that a thread's rows are
// neighbours there, and padding spreads those stores over the banks. A thread's square is split into
// groups of four, so that the vectors that a warp reads lie side by side.
#include "gemm.cuh"

constexpr int TILE = @(tile), TILE_K = @(tile_k), SIDE = @(side), PAD = @(smem_pad);
constexpr int ACROSS = TILE / SIDE, THREADS = ACROSS * ACROSS;
constexpr bool ALIGNED = @(p.align_a == 16 and p.align_b == 16);

__device__ float4 four_at(const float *matrix, long long stride, int rows, int columns, int row, int column) {
    const float *at = matrix + row * stride + column;
    const int inside = row < rows ? columns - column : 0;
    if (ALIGNED && inside >= 4) return *reinterpret_cast<const float4 *>(at);
    return {inside > 0 ? at[0] : 0, inside > 1 ? at[1] : 0, inside > 2 ? at[2] : 0, inside > 3 ? at[3] : 0};
}

// Where the thread's element i lies along a side of the tile.
__device__ int place(int thread, int i) { return i / 4 * 4 * ACROSS + 4 * thread + i % 4; }

extern "C" __global__ void __launch_bounds__(THREADS) gemm(PARAMETERS) {
    __shared__ __align__(16) float tile_a[TILE_K][TILE + PAD];
    __shared__ __align__(16) float tile_b[TILE_K][TILE];
    const Product p = PRODUCT;
    const Tile tile(p, TILE, TILE);
    const int y = threadIdx.x / ACROSS, x = threadIdx.x % ACROSS;
    float sums[SIDE][SIDE] = {};
    __builtin_assume(threadIdx.x < THREADS);
    for (int first = 0; first < p.k; first += TILE_K) {
#pragma unroll
        for (int at = 4 * threadIdx.x; at < TILE * TILE_K; at += 4 * THREADS) {
            const int row = at / TILE_K, i = at % TILE_K;
            const float4 four = four_at(a, lda, p.m, p.k, tile.top + row, first + i);
            *reinterpret_cast<float4 *>(&tile_b[at / TILE][at % TILE]) = four_at(b, ldb, p.k, p.n, first + at / TILE, tile.left + at % TILE);
            tile_a[i][row] = four.x, tile_a[i + 1][row] = four.y, tile_a[i + 2][row] = four.z, tile_a[i + 3][row] = four.w;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TILE_K; i++)
            for (int row = 0; row < SIDE; row++)
                for (int column = 0; column < SIDE; column++) sums[row][column] += tile_a[i][place(y, row)] * tile_b[i][place(x, column)];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; i++) p.store(tile.top + place(y, i / SIDE), tile.left + place(x, i % SIDE), sums[i / SIDE][i % SIDE]);
}
