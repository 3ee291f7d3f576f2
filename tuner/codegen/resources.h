/* What a built candidate takes from the GPU, and whether that rules it out without running it. */
#pragma once

#include "tuner/codegen/candidate.h"

/* Each is the most that any launch takes. */
typedef struct resources {
    int registers, spill_bytes, shared_bytes;
    bool serialised; /* the compiler could not keep wgmma asynchronous */
} resources;

/* Returns false, with the reason, if a launch cannot run at the problem's largest sizes. Before
 * the candidate is built, it checks what the plan alone shows. */
bool resources_fit(const candidate *candidate, const gpu *gpu, resources *used, error *reason);

/* An array with each launch's shape, resources, occupancy and waves, at the largest sizes. */
json_t *resources_describe(const candidate *candidate, const gpu *gpu, error *error);
