/* A winner's code, loaded into each context where it is launched, and the kernels that share it. */
#ifndef RUNTIME_WINNERS_KERNEL_H
#define RUNTIME_WINNERS_KERNEL_H

#include "runtime/plan/binding.h"

/* A plan and its cubin. Any thread may launch it. */
typedef struct code code;

/* Copies all that it is given. */
code *code_create(const char *plan_text, const void *image, size_t image_bytes, const char *config,
                  error *error);
void code_free(code *code);

/* Plain data, valid as long as its code. */
struct tune_kernel {
    code *code;
    binding defaults; /* for the scalars that a launch leaves out */
    stock_buffer stock;
};

/* `defaults` may be NULL. */
void kernel_init(tune_kernel *kernel, code *code, const problem *defaults);

/* The driver's ordinal for the current context's GPU. */
bool current_device(int *device, error *error);

#endif
