/* What the tuner knows about a built-in operation beyond its descriptor: how much work a problem
 * is, and how to judge a result. Problems here have no ranges unless a comment says so. */
#pragma once

#include "tuner/base/gpu.h"
#include "tuner/base/memory.h"
#include "tuner/ops/buffer.h"

/* An element may be off by absolute + relative * |expected|. */
typedef struct tolerance {
    double relative, absolute;
    bool exact; /* instead, it must be the rounding to its type of a value that near */
    /* With bins, the bound is on each frame's L2 norm and not on each element. A bin has `parts`
     * numbers, and `interleaved` frames lie among each other, bin by bin. */
    struct {
        int64_t bins, parts, interleaved;
    } frame;
} tolerance;

typedef struct work {
    double flops, bytes;
    arithmetic_unit unit;
} work;

/* The operation's space is spaces/NAME.lua, and its definition is templates/NAME/reference.cu. */
typedef struct op {
    const operation *operation;
    work (*work)(const problem *problem);
    tolerance (*tolerance)(const problem *problem, const buffer_spec *output, data_pass pass);

    /* The rest may be NULL. This one chooses a buffer's data, where [-1, 1) will not do. */
    void (*choose_data)(const problem *problem, buffer_spec *spec);
    /* Changes the real arguments within their classes, since a plan is valid for all such values.
     */
    void (*vary_reals)(problem *problem, data_pass pass);
    /* Times a plain loop on one core, over the `share` of the problem that it gets through in a
     * moment, and scales that up. False if it has none for the problem. */
    bool (*time_cpu_loop)(const problem *problem, double *time_us, double *share);
    const struct vendor_library *vendor;
    /* Sizes along which a problem falls into smaller ones, with each tensor that has it cut too. */
    const char *separable[MAX_DIMENSIONS + 1];
    bool (*is_inseparable)(const problem *problem); /* along any of them */
    /* In a PyTorch program, the size that follows the length of the input, or NULL if the banded
     * one does. */
    const char *(*varying_size)(const problem *problem);
} op;

/* NULL for a user's own kernel. */
const op *op_of(const operation *operation);

/* A buffer for each of the problem's tensors. Ranges count as their largest value. */
int op_buffers(const problem *problem, buffer_spec specs[MAX_BUFFERS]);

/* The bytes that must move if each element is read or written once, as its role says. */
double op_traffic(const problem *problem);

/* Writes the plan's lines for the arguments, with their conditions. Takes ranges. */
void op_declare_arguments(const problem *problem, text *plan);

/* Gives the arguments other values that the problem's plans must be valid for. */
void op_vary_arguments(problem *problem, data_pass pass);
