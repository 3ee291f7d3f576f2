/* One set of inputs on guarded memory, with the outputs that they must give. */
#pragma once

#include "tuner/measure/guarded.h"
#include "tuner/measure/harness.h"
#include "tuner/measure/outcome.h"

typedef struct check check;

typedef struct check_recipe {
    problem point;
    data_pass pass;
    placement placement;
    uint64_t seed;
    bool frugal; /* it saves memory, and its buffers may be lent for timing */
} check_recipe;

check *check_create(device *device, const harness *harness, const check_recipe *recipe,
                    error *error);
void check_free(check *check);

const operands *check_operands(const check *check);

typedef struct verdict {
    outcome outcome;
    error reason;
    double rel_error; /* in L2 norm, of an output or its worst frame; NaN without a reference */
    double time_us;   /* of this one launch, with its overhead */
} verdict;

/* Runs the subject once and judges all that it did. `workspace` grows as needed, and belongs to
 * the caller. Unless the context was lost, the check is then ready for the next subject. */
void check_run(check *check, const subject *subject, guarded *workspace, verdict *verdict);

/* Gives the verdict for a failure in `verdict->reason`: a crash if the context is lost. */
void verdict_of_failure(device *device, verdict *verdict);
