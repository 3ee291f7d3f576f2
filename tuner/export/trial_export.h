/* A problem's stored trials, in formats that other programs read. */
#pragma once

#include "db/trials.h"
#include "tuner/base/json.h"

#include <stdio.h>

/* The last trial of each configuration, as T4 results. Fails with TUNE_MISS if there are none. */
json_t *trials_collect(database *db, const gpu_model *gpu, const char *key, const char *cache,
                       error *error);

/* The autotuning community's T4 results format, version 1.0.0. */
void trials_write_t4(FILE *out, json_t *results, const gpu_model *gpu, const char *key);

/* A recorded space for `tune replay`. */
void trials_write_csv(FILE *out, const json_t *results);
