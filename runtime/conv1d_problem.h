/* conv1d's fields, and the sizes that follow from them. */
#ifndef RUNTIME_CONV1D_PROBLEM_H
#define RUNTIME_CONV1D_PROBLEM_H

#include "runtime/problem.h"

extern const operation conv1d_operation;

/* In the order of tune_conv1d_layout. */
extern const char *const conv1d_layouts[];

/* Positions in one channel of the output. A range gives its largest. */
int64_t conv1d_outputs(const problem *problem);

#endif
