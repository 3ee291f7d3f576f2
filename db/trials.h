/* Runs, and every candidate that they tried. */
#pragma once

#include "db/database.h"

typedef struct run_row {
    gpu_model gpu;
    const char *key, *op, *variant, *shape; /* see `problems` in the schema */
    const char *problem, *name, *group, *space, *strategy, *cache, *versions;
    int64_t seed;
} run_row;

/* When read, its text is valid only until the next row. A figure that is not known is NaN. */
typedef struct trial_row {
    const char *family, *config, *fingerprint, *outcome, *detail;
    double time_us, rel_error;
    int samples, registers, spill_bytes, shared_bytes;
    double search_s, compile_s, verify_s, elapsed_s;
    const char *started; /* of its run; read only */
} trial_row;

/* Both need a transaction. */
bool runs_add(database *db, const run_row *run, int64_t *id, error *error);
bool trials_add(database *db, int64_t run, const trial_row *trial, error *error);

/* A problem's trials on one GPU with one value of the column `cache`, oldest first. A kernel that
 * was tried more than once appears once, with its last outcome. */
cursor trials_select(database *db, const gpu_model *gpu, const char *key, const char *cache,
                     error *error);

/* The same, but a configuration appears once even if its template has changed. */
cursor trials_select_by_config(database *db, const gpu_model *gpu, const char *key,
                               const char *cache, error *error);
bool trials_next(cursor *cursor, trial_row *trial);
