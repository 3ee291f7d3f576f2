/* A tune_kernel: a plan and its cubin, loaded into each context where it is launched. */
#ifndef RUNTIME_KERNEL_H
#define RUNTIME_KERNEL_H

#include "runtime/problem.h"

/* Copies all that it is given. */
tune_kernel *kernel_create(const char *plan_text, const void *image, size_t image_bytes,
                           const char *config, error *error);

/* A kernel that shares the code of `base`, which must outlive it, and takes the scalars that a
 * launch leaves out from `defaults`. */
tune_kernel *kernel_with_defaults(const tune_kernel *base, const problem *defaults, error *error);

void kernel_free(tune_kernel *kernel);

/* The driver's ordinal for the current context's GPU. */
bool current_device(int *device, error *error);

#endif
