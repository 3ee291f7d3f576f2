/* What the tuner knows about a built-in operation, beyond its fields: its buffers, its reference
 * and the vendor's baseline. Problems here have no ranges unless a comment says so. */
#ifndef TUNER_OPS_OP_H
#define TUNER_OPS_OP_H

#include "runtime/base/driver.h"
#include "runtime/problem.h"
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

/* The vendor's ways of solving one problem. */
typedef struct baseline baseline;

/* In place of a variant: only the step that the op's `vendor_part` names. It is not verified. */
enum { VENDOR_PART = -1 };

typedef struct op {
    const operation *operation;
    const char *default_space;
    const char *kernels; /* a template that adds the op's own to the worker's kernels, or NULL */
    const char *vendor_part; /* one step of the baseline that is also timed alone, or NULL */

    /* Returns their number. Ranges count as their largest value. */
    int (*buffers)(const problem *problem, buffer_spec specs[MAX_BUFFERS]);
    /* Writes the plan's lines for the arguments, with their conditions. Takes ranges. This and
     * vary_arguments are NULL if there are none. */
    void (*declare_arguments)(const problem *problem, text *plan);
    work (*work)(const problem *problem);
    /* Changes the arguments within their classes, since a plan is valid for all such values. */
    void (*vary_arguments)(problem *problem, data_pass pass);
    tolerance (*tolerance)(const problem *problem, data_pass pass);

    /* Times a plain loop on one core, over the `share` of the problem that it gets through in a
     * moment, and scales that up. False if it has none for the problem. May be NULL. */
    bool (*time_cpu_loop)(const problem *problem, double *time_us, double *share);

    /* The rest run in the worker. This one loads the vendor's library, and may be called again. */
    bool (*load)(CUstream stream, char version[WORD_SIZE], error *error);
    /* Takes the module made from `kernels`. */
    bool (*attach)(CUmodule kernels, const gpu *gpu, error *error);
    /* Computes the outputs in place, on f64 copies of all the buffers. */
    bool (*reference)(const problem *problem, const CUdeviceptr *wide, error *error);
    /* What users should know about the references made since the last call, or "". May be NULL. */
    const char *(*take_note)(void);
    /* Fails with TUNE_MISS if the vendor has nothing for the problem. */
    baseline *(*baseline_open)(const problem *problem, int *variants, error *error);
    bool (*baseline_run)(baseline *baseline, int variant, const CUdeviceptr *buffers, error *error);
    const char *(*baseline_name)(const baseline *baseline, int variant);
    /* Optional: a number for the code behind a variant, where the variants differ between sizes or
     * several are settings of the same code. */
    int (*baseline_engine)(const baseline *baseline, int variant);
    void (*baseline_close)(baseline *baseline);
} op;

/* NULL for a user's own kernel. */
const op *op_of(const operation *operation);

#endif
