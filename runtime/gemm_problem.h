/* GEMM's fields, and how its three matrices lie in memory. */
#ifndef RUNTIME_GEMM_PROBLEM_H
#define RUNTIME_GEMM_PROBLEM_H

#include "runtime/problem.h"

extern const operation gemm_operation;

/* In the order of their enums. */
extern const char *const gemm_layouts[], *const gemm_scales[];

enum { GEMM_A, GEMM_B, GEMM_C, GEMM_MATRICES };

/* The names of a matrix's fields. */
typedef struct gemm_matrix {
    const char *name;
    const char *rows, *columns; /* as stored */
    const char *leading, *batch_stride, *aligned;
    tune_dtype dtype;
} gemm_matrix;

/* The type of C, with TUNE_AUTO worked out; or TUNE_AUTO if the types do not go together. */
tune_dtype gemm_out_dtype(tune_dtype dtype, tune_dtype out_dtype);

gemm_matrix gemm_matrix_of(int matrix, tune_dtype dtype, tune_layout layout);
gemm_matrix gemm_matrix_in(const problem *problem, int matrix);

/* Elements between stored rows: the leading dimension, or without one the row's length. */
int64_t gemm_stride(const problem *problem, const gemm_matrix *matrix);

/* Elements between the matrices of a batch. */
int64_t gemm_batch_stride(const problem *problem, const gemm_matrix *matrix);

/* Whether no two matrices of C share an element: they follow one another, or interleave by rows. */
bool gemm_batches_apart(int64_t batch, int64_t m, int64_t n, int64_t ldc, int64_t stride_c);

#endif
