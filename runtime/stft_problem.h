/* The STFT's fields, and the sizes that follow from them. */
#ifndef RUNTIME_STFT_PROBLEM_H
#define RUNTIME_STFT_PROBLEM_H

#include "runtime/problem.h"

extern const operation stft_operation;

/* In the order of the enums in tune.h. */
extern const char *const stft_windows[], *const stft_pad_modes[], *const stft_layouts[],
                                                                      *const stft_outputs[];

/* Samples added before and after each signal. */
int64_t stft_pad(const problem *problem);

/* Of one signal. A range gives its largest. */
int64_t stft_frames(const problem *problem);

/* Values for each frame: bins or mels. */
int64_t stft_row(const problem *problem);

#endif
