// What the GEMM rungs share: the arguments, and access to the matrices that is safe at their edges.
// Reads: p.reads_c, p.m, p.n, p.k.
#pragma once

struct Product {
    const float *a, *b;
    float *c;
    float alpha, beta;
    int m, n, k;
    long long lda, ldb, ldc;

    // Zero outside the matrix, so that a tile may hang over an edge.
    __device__ float a_at(int row, int i) const { return row < m && i < k ? a[row * lda + i] : 0; }
    __device__ float b_at(int i, int column) const { return i < k && column < n ? b[i * ldb + column] : 0; }

    __device__ void store(int row, int column, float sum) const {
        if (row >= m || column >= n) return;
        float &out = c[row * ldc + column];
        out = alpha * sum@(p.reads_c == 1 and " + beta * out" or "");
    }
};

#define PARAMETERS const float *a, const float *b, float *c, float alpha, float beta, int m, int n, int k, \
                   long long lda, long long ldb, long long ldc
#define PRODUCT {a, b, c, alpha, beta, @(p.m), @(p.n), @(p.k), lda, ldb, ldc}

// A block's tile of C. Tiles are counted along the rows of C.
struct Tile {
    int top, left;

    __device__ Tile(const Product &p, int rows, int columns) {
        const int across = (p.n + columns - 1) / columns;
        top = blockIdx.x / across * rows, left = blockIdx.x % across * columns;
    }
};
