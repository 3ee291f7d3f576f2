/* The conditions under which kernels are timed. Times compare only if their conditions agree. */
#pragma once

#include "db/database.h"

typedef enum timing {
    TIMING_INTERLEAVED, /* each launch follows a small kernel of another kind */
    TIMING_CHAINED,     /* each follows the one before it */
    TIMING_BRIEF        /* there are only a few, for a run that is after correctness alone */
} timing;

typedef struct conditions {
    bool warm; /* the inputs are in the L2 cache */
    timing timing;
} conditions;

/* By the values of `warm` and `timing`. Each list ends with NULL. */
extern const char *const cache_names[], *const timing_names[];

/* By a problem's `for_energy`. */
extern const char *const objective_names[];

/* As the column `cache` of a run has them. */
const char *conditions_text(conditions conditions);
conditions conditions_of_text(const char *text);

/* Makes them chained if the problem has only such trials, as all of release 0.1's are. */
bool conditions_follow_trials(database *db, const gpu_model *gpu, const char *key,
                              conditions *conditions, error *error);
