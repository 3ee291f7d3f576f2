// What the GEMM families share: the problem, and where its matrices lie.
#pragma once
#include "../common/basics.cuh"
#include "../common/narrow.cuh"

typedef @(p.type.name) T;
typedef @(p.out_type.name) Out;
typedef @(p.dtype == "f64" and "double" or "float") Sum;

constexpr int TILE_M = @(tile_m), TILE_N = @(tile_n), TILE_K = @(tile_k);

// Whether k runs along an operand's stored rows.
constexpr bool A_K_INNER = @(p.a.k_inner), B_K_INNER = @(p.b.k_inner);
// Whether a tile can reach beyond the matrix.
constexpr bool RAGGED_M = @(ragged_m), RAGGED_N = @(ragged_n), RAGGED_K = @(ragged_k);
// In elements.
constexpr int ALIGN_A = @(p.a.align) / sizeof(T), ALIGN_B = @(p.b.align) / sizeof(T), ALIGN_C = @(p.c.align) / sizeof(Out);

enum Matrix { A, B, C };

struct Problem {
    const T *a, *b;
    Out *c;
    Sum alpha, beta;
    int m, n, k, batch, leading[3];
    long long batch_stride[3];
    const Out *bias, *residual;
    const float *scale_a, *scale_b;
    unsigned *arrivals; // for a divided k: a counter for each tile,
    Sum *partials;      // and the sums of its parts
};

// A size that is not a range is compiled in, and its parameter goes unused. No pointer is restrict,
// which would let the compiler read through it before the previous kernel has finished.
//% -- If n were known to leave half of a warp's sums unused, one f64 tensor-core product could follow
//% -- itself around the main loop. There, ptxas 13.0 does not make it wait for its own result.
//% local function size(name)
//%   return (is_range(p[name]) or name == "n" and p.dtype == "f64" and p.n <= 8) and name or p[name]
//% end
#define PROBLEM_PARAMETERS                                                                           \
    const T *a, const T *b, Out *c, Sum alpha, Sum beta, int m, int n, int k, int batch,             \
    int lda, int ldb, int ldc, long long stride_a, long long stride_b, long long stride_c,           \
    const Out *bias, const Out *residual, const float *scale_a, const float *scale_b,                \
    unsigned *arrivals, Sum *partials
#define PROBLEM {a, b, c, alpha, beta, @(size("m")), @(size("n")), @(size("k")), @(size("batch")), {lda, ldb, ldc}, \
                 {stride_a, stride_b, stride_c}, bias, residual, scale_a, scale_b, arrivals, partials}

//% -- Another operation can run on these families by defining an Addressing of its own.
//% if not p.own_addressing then
struct Addressing {
    // In elements: where one matrix of the batch starts, and how far along a row k is.
    template <Matrix M> static INLINE long long start(const Problem &problem, int batch) { return batch * problem.batch_stride[M]; }
    template <Matrix M> static INLINE int along_row(int k) { return k; }
    static INLINE int first_bias(int batch) { return 0; }

    // The same for the copy engine. A stride of zero shares one matrix among the batch.
    template <Matrix M> static INLINE Corner<3> corner(const Problem &problem, int batch, int row, int column) {
        return {column, row, M == C || problem.batch_stride[M] ? batch : 0};
    }
};
//% end
