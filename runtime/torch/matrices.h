/* The steps that the translators of matrix products share. */
#pragma once

#include "runtime/torch/translation.h"

/* A batch of matrices, as it lies in memory. A stride is -1 if no single one walks its dimension.
 */
typedef struct matrix {
    const operand *operand;
    int64_t batch, rows, columns;
    int64_t apart, down, across; /* strides */
    bool is_gated;               /* whether it is a B whose columns are two halves */
} matrix;

/* All but the last two dimensions become the batch. */
matrix matrix_of(const operand *x);

/* All but the last dimension become the rows. */
matrix rows_of(const operand *x);

matrix transposed(matrix x);
bool is_row_major(matrix x);
bool is_readable(matrix x);

/* Passes a floating-point type, at the precision that the call's flags allow. */
bool pass_type(translation *t, tune_dtype dtype);

/* Passes A and B with their sizes, layout and strides. A single row or column lies both ways; then
 * B counts as transposed only if it `is_weight`. */
bool pass_factors(translation *t, matrix a, matrix b, bool is_weight);

/* Passes `out` as C, or else a new tensor with the type and shape of `result`, which gets its
 * strides. A column-major `out` is `turned`, and takes the transposed product. */
bool pass_destination(translation *t, const operand *out, operand *result, bool *turned);
