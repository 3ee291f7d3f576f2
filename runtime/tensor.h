/* The tensors of a built-in operation's problem, worked out from its descriptor. */
#pragma once

#include "runtime/problem.h"

/* In memory a tensor is planes of rows of columns. A range counts as its largest value. */
typedef struct tensor {
    tensor_spec spec; /* refined for the problem */
    int place;        /* among the tensors that the problem has */
    tune_dtype type;
    int rank, alignment;
    int64_t planes, rows, columns;
    int64_t plane_stride, row_stride;           /* in elements */
    const char *rows_formula, *columns_formula; /* of those as stored */
} tensor;

/* Those that are present, in the descriptor's order. Returns their number. */
int problem_tensors(const problem *problem, tensor tensors[MAX_TENSORS]);

/* One that is absent has the place -1. */
tensor problem_tensor(const problem *problem, const char *name);

/* Checks each tensor's strides and size, and lowers its alignment class to suit the strides. */
bool tensors_complete(problem *problem, error *error);

/* Whether each tensor's rows, and its planes, follow one another with no padding or sharing. */
bool tensors_are_packed(const problem *problem);

/* Whether the problem has the class `packed`, and it is set. */
bool problem_is_for_packed(const problem *problem);

/* Its extents and strides in the descriptor's order of dimensions. */
tune_tensor tensor_describe(const tensor *tensor);
