/* GEMM as a built-in operation. */
#ifndef TUNER_OPS_GEMM_H
#define TUNER_OPS_GEMM_H

#include "runtime/gemm_problem.h"
#include "tuner/ops/op.h"

extern const op gemm_op;

/* Its reference and baseline, through cuBLAS and cuBLASLt. */
bool cublas_load(CUstream stream, char version[WORD_SIZE], error *error);
bool cublas_reference(const problem *problem, const CUdeviceptr *wide, error *error);
baseline *cublas_open(const problem *problem, int *variants, error *error);
bool cublas_run(baseline *baseline, int variant, const CUdeviceptr *buffers, error *error);
const char *cublas_name(int variant);
void cublas_close(baseline *baseline);

#endif
