/* What the stored trials say about each parameter of one candidate. */
#pragma once

#include "db/database.h"
#include "tuner/base/json.h"

/* An array, most telling first, of each parameter that varied in the candidate's family: its
 * `name`, `value`, and the `share` of the variance in log time that it explains alone. `neighbours`
 * has the nearest value tried on each side, or for words every other value, with the `ratio` of its
 * time to the candidate's. That is from a trial that differs in nothing else if `alone`, or else
 * from the fastest trial with that value. A candidate that was never timed counts as its family's
 * best. */
json_t *influence_describe(database *db, const gpu_model *gpu, const char *key, const char *cache,
                           const char *config, error *error);
