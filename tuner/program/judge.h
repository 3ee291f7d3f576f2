/* Times a program's calls beside PyTorch, and stores the verdicts on their winners. */
#pragma once

#include "db/verdicts.h"
#include "tuner/program/profile.h"
#include "tuner/program/timer.h"

typedef struct judge {
    database *db;
    const gpu_model *gpu;
    profile *profile;
    int count;
    timer *timers; /* one for each of the profile's Pythons */
} judge;

/* Close it after a failure too. */
bool judge_open(judge *judge, database *db, const gpu_model *gpu, int device, profile *profile,
                error *error);
void judge_close(judge *judge);

/* Before tuning: times the heaviest calls until the deadline, with the winners that they have. */
bool judge_survey(judge *judge, double deadline, error *error);

/* After tuning: gives verdicts to every winner that holds one of the program's calls. A winner with
 * ranges is timed across them, and at a few of the sizes that were seen. */
bool judge_winners(judge *judge, error *error);

/* What names the verdict on a winner for a hook's call. Its texts are borrowed. */
verdict_row verdict_of_call(const json_t *call, const char *fingerprint, const gpu_model *gpu);
