/* The STFT as a built-in operation. */
#ifndef TUNER_OPS_STFT_H
#define TUNER_OPS_STFT_H

#include "runtime/stft_problem.h"
#include "tuner/ops/op.h"

extern const op stft_op;

/* The last two are there only with a mel bank. */
enum { STFT_SIGNAL, STFT_WINDOW, STFT_OUT, STFT_MEL_BANDS, STFT_MEL_WEIGHTS };

/* Whether the output, or its mel bank, takes magnitudes and not powers. */
bool stft_takes_magnitudes(const problem *problem);

/* Its reference and baseline, through cuFFT. */
bool stft_load(CUstream stream, char version[WORD_SIZE], error *error);
bool stft_attach(CUmodule kernels, const gpu *gpu, error *error);
bool stft_reference(const problem *problem, const CUdeviceptr *wide, error *error);
baseline *stft_open(const problem *problem, int *variants, error *error);
bool stft_run(baseline *baseline, int variant, const CUdeviceptr *buffers, error *error);
const char *stft_name(const baseline *baseline, int variant);
void stft_close(baseline *baseline);

#endif
