/* Runs, and every candidate that they tried. */
#ifndef DB_TRIALS_H
#define DB_TRIALS_H

#include "db/database.h"

typedef struct run_row {
    gpu_model gpu;
    const char *key, *op, *variant, *shape; /* see `problems` in the schema */
    const char *problem, *name, *group, *space, *strategy, *cache, *versions;
    int64_t seed;
} run_row;

/* When read, its text is valid only during the visit. A figure that is not known is NaN. */
typedef struct trial_row {
    const char *family, *config, *fingerprint, *outcome, *detail;
    double time_us, rel_error;
    int samples, registers, spill_bytes, shared_bytes;
    double search_s, compile_s, verify_s, elapsed_s;
    const char *started; /* of its run; read only */
} trial_row;

/* Both need a transaction. */
bool runs_add(database *db, const run_row *run, int64_t *id);
bool trials_add(database *db, int64_t run, const trial_row *trial);

/* The number of problems that have runs, and the key of one of them. */
bool problems_count(database *db, int64_t *count, char *key, size_t key_size);

/* Returns false to stop early. */
typedef bool trial_visitor(void *context, const trial_row *trial);

/* Visits a problem's trials on one GPU with one cache setting, oldest first. A kernel that was
 * tried more than once appears once, with its last outcome. */
bool trials_visit(database *db, const gpu_model *gpu, const char *key, const char *cache,
                  trial_visitor *visit, void *context);

#endif
