/* conv1d as a built-in operation. */
#ifndef TUNER_OPS_CONV1D_H
#define TUNER_OPS_CONV1D_H

#include "runtime/conv1d_problem.h"
#include "tuner/vendor/convolution.h"

extern const op conv1d_op;

/* Its reference and baseline, through cuDNN and cuFFT. */
bool conv1d_load(CUstream stream, char version[WORD_SIZE], error *error);
bool conv1d_reference(const problem *problem, const CUdeviceptr *wide, error *error);
const char *conv1d_take_note(void);
baseline *conv1d_open(const problem *problem, int *variants, error *error);
bool conv1d_run(baseline *baseline, int variant, const CUdeviceptr *buffers, error *error);
const char *conv1d_name(const baseline *baseline, int variant);
int conv1d_engine(const baseline *baseline, int variant);
void conv1d_close(baseline *baseline);

#endif
