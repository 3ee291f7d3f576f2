// What the GEMM families share: the problem, how blocks divide it, and how sums become C.
#pragma once
#include "../common/basics.cuh"
#include "../common/narrow.cuh"

typedef @(p.dtype == "f32" and "float" or p.dtype) T;

constexpr int TILE_M = @(tile_m), TILE_N = @(tile_n), TILE_K = @(tile_k);
constexpr int STAGES = @(stages), SPLIT_K = @(split_k), RASTER = @(raster);

// Whether k runs along an operand's stored rows.
constexpr bool A_K_INNER = @(a_k_inner), B_K_INNER = @(b_k_inner);
// Whether a tile can reach beyond the matrix.
constexpr bool RAGGED_M = @(ragged_m), RAGGED_N = @(ragged_n), RAGGED_K = @(ragged_k);
// In elements.
constexpr int ALIGN_A = @(p.align_a) / sizeof(T), ALIGN_B = @(p.align_b) / sizeof(T), ALIGN_C = @(p.align_c) / sizeof(T);
constexpr bool READS_C = @(p.reads_c == 1);

struct Problem {
    const T *a, *b;
    T *c;
    float alpha, beta;
    int m, n, k, batch, lda, ldb, ldc;
    unsigned *arrivals; // for split k: a counter for each tile,
    float *partials;    // and each split's sums
};

// A size that is not a range is compiled in, and its parameter goes unused.
#define PROBLEM_PARAMETERS                                                                        \
    const T *__restrict__ a, const T *__restrict__ b, T *__restrict__ c, float alpha, float beta, \
    int m, int n, int k, int batch, int lda, int ldb, int ldc, unsigned *arrivals, float *partials
#define PROBLEM {a, b, c, alpha, beta, @(p.m), @(p.n), @(p.k), @(p.batch), lda, ldb, ldc, arrivals, partials}

// One tile of C, and a stretch of k.
struct Piece {
    int batch, row, column;
    int first_k, steps;
    unsigned tile, split;
};

// Deals the pieces out to clusters of CLUSTER_M x CLUSTER_N blocks. Tiles go down RASTER rows before
// they go across, so that blocks that run together share their operands in the L2 cache.
template <int CLUSTER_M = 1, int CLUSTER_N = 1> struct Schedule {
    unsigned rows, columns, count, steps;

    INLINE Schedule(const Problem &problem)
        : rows(ceil_div(problem.m, TILE_M * CLUSTER_M)), columns(ceil_div(problem.n, TILE_N * CLUSTER_N)),
          count(rows * columns * problem.batch * SPLIT_K), steps(ceil_div(problem.k, TILE_K)) {}

    // `rank` is the block's place in its cluster.
    INLINE Piece piece(unsigned index, unsigned rank = 0) const {
        const unsigned split = index % SPLIT_K, tile = index / SPLIT_K, place = tile % (rows * columns);
        const unsigned band = min(unsigned(RASTER), rows), top = place / (band * columns) * band;
        const unsigned height = rows % band == 0 ? band : min(band, rows - top), inside = place - top * columns;
        const unsigned first = (unsigned long long)steps * split / SPLIT_K;
        const unsigned last = (unsigned long long)steps * (split + 1) / SPLIT_K;
        return {int(tile / (rows * columns)),
                int((top + inside % height) * CLUSTER_M + rank % CLUSTER_M) * TILE_M,
                int(inside / height * CLUSTER_N + rank / CLUSTER_M) * TILE_N,
                int(first) * TILE_K, int(last - first), tile * (CLUSTER_M * CLUSTER_N) + rank, split};
    }
};

// Adds up the splits of a tile. Each leaves its sums in the workspace, and the last to arrive adds
// them in a fixed order, so the result repeats bit for bit. Returns whether this block has the
// total. `sync` is a barrier for the THREADS threads that tells whether any of them passed true.
template <int THREADS, int COUNT, typename Sync>
INLINE bool combine_splits(const Problem &problem, const Piece &piece, float (&sums)[COUNT], unsigned thread, Sync sync) {
    if constexpr (SPLIT_K > 1) {
        constexpr int N = gcd(COUNT, 4), PER_SPLIT = COUNT * THREADS;
        float *mine = problem.partials + (unsigned long long)piece.tile * SPLIT_K * PER_SPLIT + thread * N;
#pragma unroll
        for (int i = 0; i < COUNT; i += N) {
            Vector<float, N> part;
#pragma unroll
            for (int j = 0; j < N; j++) part.at[j] = sums[i + j], sums[i + j] = 0;
            vector_at<N>(mine + piece.split * PER_SPLIT + i * THREADS) = part;
        }
        sync(false);
        bool last = false;
        if (thread == 0) {
            __threadfence();
            last = atomicInc(problem.arrivals + piece.tile, SPLIT_K - 1) == SPLIT_K - 1; // wraps to zero
            __threadfence();
        }
        if (!sync(last)) return false;

        constexpr int IN_FLIGHT = COUNT >= 64 ? 1 : 64 / COUNT;
#pragma unroll IN_FLIGHT
        for (int split = 0; split < SPLIT_K; split++) {
#pragma unroll
            for (int i = 0; i < COUNT; i += N) {
                const Vector<float, N> part = vector_at<N>(mine + split * PER_SPLIT + i * THREADS);
#pragma unroll
                for (int j = 0; j < N; j++) sums[i + j] += part.at[j];
            }
        }
    }
    return true;
}

// N neighbours in a row of C, from a column that N divides.
template <int N> struct Run {
    static constexpr int WIDTH = gcd(N, ALIGN_C);
    T *address;
    int inside; // how many of them exist

    INLINE Run(const Problem &problem, int batch, int row, int column)
        : address(problem.c + ((long long)batch * problem.m + row) * problem.ldc + column),
          inside(RAGGED_M && row >= problem.m ? 0 : RAGGED_N ? problem.n - column : N) {}

    // Turns sums into alpha * sums + beta * C.
    INLINE void finish(const Problem &problem, const float *sums, float (&values)[N]) const {
#pragma unroll
        for (int i = 0; i < N; i++) {
            values[i] = problem.alpha * sums[i];
            if (READS_C && i < inside) values[i] += problem.beta * to_float(address[i]);
        }
    }

    INLINE void store(const Problem &problem, const float *sums) const {
        float values[N];
        finish(problem, sums, values);
#pragma unroll
        for (int i = 0; i < N; i += WIDTH) {
            Vector<T, WIDTH> part;
#pragma unroll
            for (int j = 0; j < WIDTH; j++) part.at[j] = from_float<T>(values[i + j]);
            if (i + WIDTH <= inside) {
                vector_at<WIDTH>(address + i) = part;
            } else {
#pragma unroll
                for (int j = 0; j < WIDTH - 1; j++)
                    if (i + j < inside) address[i + j] = part.at[j];
            }
        }
    }
};

// Stores a warp's 16 x COLUMNS strip of tensor-core sums, whose corner is (row, column).
template <int COLUMNS>
INLINE void store_strip(const Problem &problem, int batch, int row, int column, const float *sums, unsigned lane) {
#pragma unroll
    for (int i = 0; i < COLUMNS / 2; i += 2)
        Run<2>(problem, batch, row + lane / 4 + i % 4 * 4, column + i / 4 * 8 + lane % 4 * 2).store(problem, sums + i);
}
