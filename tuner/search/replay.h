/* Runs the search against a recorded space: a table with a column for each parameter and then
 * time_ms or time_us, empty where the candidate failed. A column named `family` divides the rows
 * into families, and each leaves the others' parameters empty. */
#pragma once

#include "tuner/search/search.h"

typedef struct recording recording;

recording *recording_read(const char *path, error *error);
void recording_free(recording *recording);
int recording_size(const recording *recording);

/* One search of up to `trials` trials, with `in_flight` proposals pending before the oldest is
 * reported. Returns the best possible time over the best time found, or 0 if all failed. */
double recording_replay(const recording *recording, strategy strategy, uint64_t seed, int trials,
                        int in_flight);
