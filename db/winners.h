/* The winner of each problem on each GPU model. */
#pragma once

#include "db/database.h"

/* A problem's operations and least traffic, and how much of each the GPU can do in a second. */
typedef struct roofline {
    double flops, bytes, peak_flops, peak_bytes;
} roofline;

/* When read, its text is valid only until the next row. A figure that is not known is NaN. */
typedef struct winner_row {
    int64_t id;
    gpu_model gpu;
    const char *key, *problem, *name, *group, *space, *cache, *started, *versions; /* of its run */
    const char *config, *fingerprint, *vendor;
    bool verified, disturbed;
    roofline roofline;
    double time_us, vendor_us, floor_us, rel_error;
    /* Read only when asked for: */
    const char *plan, *recipe, *source, *kernels, *ptx;
    const void *cubin;
    size_t cubin_bytes;
    int64_t checksum; /* as stored; winners_store works out its own */
} winner_row;

/* Of its plan and cubin. SQLite does not notice damage inside a value. */
int64_t winner_checksum(const winner_row *winner);

/* What is NULL or 0 does not filter. */
typedef struct winner_filter {
    int64_t id;
    const char *op, *key, *variant;
    const char *shape; /* with a variant: this shape, and the problems that have none */
    const gpu_model *gpu;
    bool with_code;
} winner_filter;

/* In the order in which the problems were first tuned. */
cursor winners_select(database *db, winner_filter filter, error *error);
bool winners_next(cursor *cursor, winner_row *winner);

/* In a transaction, makes `winner` that of the run's problem and GPU, provided that the stored
 * winner is still `rival`: the fingerprint of the one it was timed against, or NULL for none. */
bool winners_store(database *db, int64_t run, const winner_row *winner, const char *rival,
                   bool *stored, error *error);

/* Completes `gpu` from the model with that name, if the database knows one. */
bool gpus_complete(database *db, gpu_model *gpu, error *error);

/* The number of models that have runs, and the first of them. */
bool gpus_count(database *db, int64_t *count, gpu_model *first, error *error);

/* "NVIDIA H200" and "h200" are one name. */
bool gpu_names_equal(const char *a, const char *b);

/* Whether `a` is the model `b`, as far as `b` is known. */
bool gpu_models_equal(const gpu_model *a, const gpu_model *b);

/* Whether two models share an architecture or, where that is not known, a name's first word. */
bool gpu_models_related(const gpu_model *a, const gpu_model *b);
