// Copies a matrix, a tile at a time, into the form that tensor cores read best: aligned rows with k
// along them. Both its reads and its writes are coalesced, whatever the source's strides.
#pragma once
#include "basics.cuh"

constexpr int REPACK_THREADS = 256, REPACK_TILE = 64;
template <typename T> constexpr int REPACK_SHARED_BYTES = REPACK_TILE * (REPACK_TILE + ceil_div(4, sizeof(T))) * sizeof(T);

// Reads the tile from (position, first_k) of a matrix of positions x k, with zeros outside it. Then
// calls store(position, k, vector) for each 16 bytes.
template <bool K_MAJOR, typename T, typename Store>
INLINE void repack_tile(const T *matrix, long long stride, int positions, int k, int position, int first_k, Store store) {
    constexpr int N = 16 / sizeof(T), PER_WORD = ceil_div(4, sizeof(T)), DOWN = REPACK_THREADS / REPACK_TILE;
    constexpr int ROW_STEP = REPACK_TILE + PER_WORD; // an odd number of words
    extern __shared__ __align__(16) unsigned char repacking[];
    T *const tile = reinterpret_cast<T *>(repacking);

    const int across = threadIdx.x % REPACK_TILE, down = threadIdx.x / REPACK_TILE;
    const int column = (K_MAJOR ? first_k : position) + across, row = (K_MAJOR ? position : first_k) + down;
    const unsigned rows = unsigned(column) >= unsigned(K_MAJOR ? k : positions) ? 0 : K_MAJOR ? positions : k;
    const T *source = matrix + row * stride + column;
    T values[REPACK_TILE / DOWN];
#pragma unroll
    for (int r = 0; r < REPACK_TILE; r += DOWN, source += DOWN * stride) values[r / DOWN] = unsigned(row + r) < rows ? *source : T{};
#pragma unroll
    for (int r = 0; r < REPACK_TILE; r += DOWN)
        tile[K_MAJOR ? (down + r) * ROW_STEP + across : across * ROW_STEP + down + r] = values[r / DOWN];
    __syncthreads();

#pragma unroll
    for (int first = 0; first < REPACK_TILE * REPACK_TILE; first += REPACK_THREADS * N) {
        const int element = first + threadIdx.x * N, i = element / REPACK_TILE, j = element % REPACK_TILE;
        store(position + i, first_k + j, read_run<N, PER_WORD>(tile + i * ROW_STEP + j, N));
    }
}
