/* A winner's code, loaded into each context where it is launched, and the kernels that share it. */
#pragma once

#include "runtime/plan/binding.h"
#include "runtime/problem.h"

/* A plan and its cubin. Any thread may launch it. */
typedef struct code code;

/* Copies all that it is given. */
code *code_create(const char *plan_text, const void *image, size_t image_bytes, const char *config,
                  error *error);
void code_free(code *code);

/* Plain data, valid as long as its code. */
struct tune_kernel {
    code *code;
    binding binding; /* at first, of the scalars that a launch may leave out */
    stock_buffer stock;
    uint64_t stamp; /* of the buffer that is vetted, as in vetting.h */
};

/* `defaults` may be NULL. */
void kernel_init(tune_kernel *kernel, code *code, const problem *defaults);

const plan *kernel_plan(const tune_kernel *kernel);

/* tune_launch for a copy of a kernel, whose binding has the arguments. It changes the binding. */
bool kernel_launch(tune_kernel *copy, void *workspace, tune_stream stream, error *error);

/* The driver's ordinal for the current context's GPU. */
bool current_device(int *device, error *error);
