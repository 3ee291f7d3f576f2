// A minimal SGEMM. A block stages square tiles of A and B in shared memory, and each thread works
// out `rows` elements in one column of the tile of C.
constexpr int TILE = @(tile), ROWS = @(rows);

extern "C" __global__ void __launch_bounds__(TILE * TILE / ROWS)
sgemm(const float *a, const float *b, float *c, float alpha, float beta, int m, int n, int k,
      long long lda, long long ldb, long long ldc) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y * ROWS;
    const int top = blockIdx.x * TILE, column = blockIdx.y * TILE + x;
    float sums[ROWS] = {};

    for (int first = 0; first < k; first += TILE) {
        for (int i = y; i < y + ROWS; i++) {
            tile_a[i][x] = top + i < m && first + x < k ? a[(top + i) * lda + first + x] : 0;
            tile_b[i][x] = first + i < k && column < n ? b[(first + i) * ldb + column] : 0;
        }
        __syncthreads();
        for (int step = 0; step < TILE; step++)
            for (int i = 0; i < ROWS; i++) sums[i] += tile_a[y + i][step] * tile_b[step][x];
        __syncthreads();
    }

    for (int i = 0; i < ROWS; i++) {
        if (top + y + i >= m || column >= n) break;
        float &out = c[(top + y + i) * ldc + column];
        out = alpha * sums[i]@(p.reads_c == 1 and " + beta * out" or "");
    }
}
