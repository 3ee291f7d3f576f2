/* Chooses the stored winner that best answers a problem on a GPU. */
#pragma once

#include "db/winners.h"
#include "runtime/problem.h"

typedef struct match {
    int64_t winner; /* its row's id */
    tune_info info;
} match;

/* Fails with TUNE_MISS if there is none. Without `advice`, only a launchable winner counts. */
bool lookup(database *db, const gpu_model *gpu, const problem *wanted, bool advice, match *match,
            error *error);

/* For a winner that was read with its code. Fails with TUNE_BAD_PLAN. */
bool winner_is_whole(const winner_row *winner, error *error);

/* Asks the driver about the GPU with that ordinal. */
bool gpu_model_of(int device, gpu_model *gpu, error *error);
