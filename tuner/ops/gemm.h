/* GEMM as a built-in operation. */
#ifndef TUNER_OPS_GEMM_H
#define TUNER_OPS_GEMM_H

#include "runtime/gemm_problem.h"
#include "tuner/ops/op.h"

extern const op gemm_op;

/* After A, B and C come whichever of these the problem has. */
enum { GEMM_BIAS = GEMM_MATRICES, GEMM_RESIDUAL, GEMM_SCALE_A, GEMM_SCALE_B, GEMM_BUFFERS };

/* A buffer's place in the problem's list, or -1. */
int gemm_buffer_index(const problem *problem, int buffer);

/* Its reference and baseline, through cuBLAS and cuBLASLt. */
bool cublas_load(CUstream stream, char version[WORD_SIZE], error *error);
bool cublas_reference(const problem *problem, const CUdeviceptr *wide, error *error);
baseline *cublas_open(const problem *problem, int *variants, error *error);
bool cublas_run(baseline *baseline, int variant, const CUdeviceptr *buffers, error *error);
const char *cublas_name(const baseline *baseline, int variant);
void cublas_close(baseline *baseline);

#endif
