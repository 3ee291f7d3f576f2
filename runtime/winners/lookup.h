/* Chooses the stored winner that best answers a problem on a GPU. */
#pragma once

#include "db/winners.h"
#include "runtime/likeness.h"

typedef struct match {
    int64_t winner; /* its row's id */
    char fingerprint[WORD_SIZE];
    double width; /* the number of shapes that its ranges hold */
    tune_info info;
} match;

/* Finds a winner that may be launched. Fails with TUNE_MISS if there is none. */
bool lookup(database *db, const gpu_model *gpu, const problem *wanted, match *match, error *error);

/* Like lookup, among the winners that hold more shapes than `*match`, which it replaces. */
bool lookup_wider(database *db, const gpu_model *gpu, const problem *wanted, match *match,
                  error *error);

/* Finding the nearest winner means reading all that differ only in size. An advisor does that once
 * for many lookups. Start from zero, with the database set. */
typedef struct advisor {
    database *db;
    struct kindred *kindreds;
} advisor;

/* Like lookup, but settles for a winner that is only advice. */
bool advisor_lookup(advisor *advisor, const gpu_model *gpu, const problem *wanted, match *match,
                    error *error);
void advisor_free(advisor *advisor);
#define auto_advisor __attribute__((cleanup(advisor_free))) advisor

/* For a winner that was read with its code. Fails with TUNE_BAD_PLAN. */
bool winner_is_whole(const winner_row *winner, error *error);

/* Asks the driver about the GPU with that ordinal. */
bool gpu_model_of(int device, gpu_model *gpu, error *error);
