/* GEMM's fields, and how its three matrices lie in memory. */
#ifndef RUNTIME_GEMM_PROBLEM_H
#define RUNTIME_GEMM_PROBLEM_H

#include "runtime/problem.h"

extern const operation gemm_operation;

/* In the order of tune_dtype and tune_layout. */
extern const char *const gemm_dtypes[], *const gemm_layouts[];

enum { GEMM_A, GEMM_B, GEMM_C, GEMM_MATRICES };

typedef struct gemm_matrix {
    const char *name;
    const char *rows, *columns;    /* the fields that give its extent, as stored */
    const char *leading, *aligned; /* the fields that give its row stride and alignment class */
    int element_bytes;
} gemm_matrix;

gemm_matrix gemm_matrix_of(int matrix, int dtype, int layout);
gemm_matrix gemm_matrix_in(const problem *problem, int matrix);

/* Elements between stored rows: the leading dimension, or without one the row's length. */
int64_t gemm_stride(const problem *problem, const gemm_matrix *matrix);

/* The largest power of two, up to FULL_ALIGNMENT, that divides `bytes`. */
static inline int alignment_of(uint64_t bytes) {
    bytes |= FULL_ALIGNMENT;
    return (int)(bytes & -bytes);
}

#endif
