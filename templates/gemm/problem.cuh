// What the GEMM families share: the problem, and where its matrices lie.
// Reads: tile_m, tile_n, tile_k, shared_bytes, ragged_m, ragged_n, ragged_k, p.dtype, p.n,
//   p.own_addressing, p.widens, p.a, p.b, p.c, p.m, p.k, p.batch, p.experts, p.halves.
#pragma once
#include "../common/basics.cuh"
#include "../common/narrow.cuh"

enum Matrix { A, B, C };

// How each matrix is stored.
typedef @(p.a.type.cuda) TypeA;
typedef @(p.b.type.cuda) TypeB;
typedef @(p.c.type.cuda) TypeC;
template <Matrix M> struct Stored { typedef TypeA Type; };
template <> struct Stored<B> { typedef TypeB Type; };
constexpr bool OPERANDS_ALIKE = @(p.a.type.name == p.b.type.name);
typedef @(p.dtype == "f64" and "double" or "float") Real; // of the epilogue
typedef @(p.dtype == "i8" and "int" or "Real") Accumulator;

// With a gate, B has two halves, and a tile has accumulators for the same columns of each.
constexpr int HALVES = @(p.halves), EXPERTS = @(p.experts);

constexpr int TILE_M = @(tile_m), TILE_N = @(tile_n), TILE_K = @(tile_k);
constexpr int SHARED_BYTES = @(shared_bytes); // that the launch gives a block

// An operand is K-major if k runs along its stored rows.
constexpr bool A_K_MAJOR = @(p.a.k_major), B_K_MAJOR = @(p.b.k_major);
// Whether a tile can reach beyond the matrix.
constexpr bool RAGGED_M = @(ragged_m), RAGGED_N = @(ragged_n), RAGGED_K = @(ragged_k);
// The alignment of each matrix's rows, in elements.
constexpr int ALIGN_A = @(p.a.align) / sizeof(TypeA), ALIGN_B = @(p.b.align) / sizeof(TypeB), ALIGN_C = @(p.c.align) / sizeof(TypeC);

struct Problem {
    const TypeA *a;
    const TypeB *b;
    TypeC *c;
    Real alpha, beta;
    @(p.experts > 1 and "mutable " or "")int m; // with experts, the end of the current one's rows
    int n, k, batch, leading[3];
    long long batch_stride[3];
    const TypeC *bias, *residual;
    const float *scale_a, *scale_b;
    unsigned *arrivals;    // for a divided k: a counter for each tile
    Accumulator *partials; // for a divided k: the accumulators of each tile's parts
    int all_rows;          // m as it was given
    const int *offsets;    // where each expert's rows end

    template <Matrix M> INLINE const typename Stored<M>::Type *operand() const {
        if constexpr (M == A) return a;
        else return b;
    }
};

// A size that is not a range is compiled in, and its parameter goes unused. No pointer is restrict,
// which would let the compiler read through it before the previous kernel has finished.
//% -- If n were known to leave half of a warp's accumulators unused, one f64 tensor-core product could follow
//% -- itself around the main loop. There, ptxas 13.0 does not make it wait for its own result.
//% local function size(name)
//%   return (is_range(p[name]) or name == "n" and (p.dtype == "f64" or p.widens) and p.n <= 8) and name or p[name]
//% end
#define PROBLEM_PARAMETERS                                                                                      \
    const TypeA *a, const TypeB *b, TypeC *c, Real alpha, Real beta, int m, int n, int k, int batch, \
    int lda, int ldb, int ldc, long long stride_a, long long stride_b, long long stride_c,                      \
    const TypeC *bias, const TypeC *residual, const float *scale_a, const float *scale_b,                       \
    unsigned *arrivals, Accumulator *partials@(p.experts > 1 and ", const int *offsets" or "")
#define PROBLEM {a, b, c, alpha, beta, @(size("m")), @(size("n")), @(size("k")), @(size("batch")), {lda, ldb, ldc}, \
                 {stride_a, stride_b, stride_c}, bias, residual, scale_a, scale_b, arrivals, partials, @(size("m")), @(p.experts > 1 and "offsets" or "nullptr")}

//% -- Another operation can run on these families by defining an Addressing of its own.
//% if not p.own_addressing then
struct Addressing {
    // In elements: where one matrix of the batch starts, and how far along a row k is.
    template <Matrix M> static INLINE long long start(const Problem &problem, int batch) { return batch * problem.batch_stride[M]; }
    template <Matrix M> static INLINE int along_row(int k) { return k; }
    static INLINE int first_bias(int batch) { return EXPERTS > 1 ? batch * @(p.experts > 1 and p.halves * p.n or 0) : 0; }

    // The coordinates of an element in the matrix's tensor map. A stride of zero shares one matrix among the batch.
    template <Matrix M> static INLINE Corner<3> corner(const Problem &problem, int batch, int row, int column) {
        return {column, row, M == C || problem.batch_stride[M] ? batch : 0};
    }
};
//% end
