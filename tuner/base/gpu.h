/* What spaces and pruning know about the GPU: read from the driver, or assumed for a named
 * architecture when there is none. */
#pragma once

#include "db/database.h"
#include "runtime/base/words.h"

typedef enum arithmetic_unit {
    UNIT_F32,
    UNIT_F64,
    UNIT_TENSOR_16,
    UNIT_BF16,
    UNIT_TENSOR_8,
    UNIT_TF32,
    UNIT_F32X3
} arithmetic_unit;

typedef struct gpu {
    gpu_model model;
    char arch[NAME_SIZE]; /* NVRTC's target, such as sm_90a */
    int max_threads_per_block, max_threads_per_multiprocessor;
    int max_shared_per_block, shared_per_multiprocessor, registers_per_multiprocessor;
    int l2_bytes, clock_khz;
} gpu;

/* Fails if there is none. */
bool gpu_count(int *count, error *error);

bool gpu_query(int device, gpu *gpu, error *error);

/* A typical GPU of the architecture, named after it. */
bool gpu_assume(const char *arch, gpu *gpu, error *error);

/* The typical GPU of a stored model's architecture, with that model's name and size. */
bool gpu_recall(const gpu_model *model, gpu *gpu, error *error);

/* Operations a second, or NaN for an architecture whose rate is not known. */
double gpu_peak(const gpu *gpu, arithmetic_unit unit);

typedef struct block_needs {
    int threads, registers, shared_bytes, barriers;
    int carveout; /* as in a plan's step */
} block_needs;

enum { OCCUPANCY_LIMITS = 5 };
extern const char *const occupancy_limit_names[OCCUPANCY_LIMITS];

/* How many such blocks one multiprocessor holds at a time: the least of `limits`. */
int gpu_resident_blocks(const gpu *gpu, const block_needs *needs, int limits[OCCUPANCY_LIMITS]);
