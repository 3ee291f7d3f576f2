/* What a program asked for, read from the record of `tune run` (runtime/winners/record.h). */
#pragma once

#include "tuner/base/gpu.h"
#include "tuner/base/json.h"
#include "tuner/ops/op.h"

/* All the calls that were alike. Times are for one call, and NaN until they are known. */
typedef struct tally {
    int64_t count;
    char *problem; /* empty if no kernel takes the call */
    json_t *call;  /* a hook's description, or NULL for a call of the library's own */
    double floor_us, pytorch_us, tune_us;
    char timed_winner[WORD_SIZE]; /* the fingerprint that tune_us is of */
    bool is_too_large;            /* for the GPU's free memory */
    bool disagrees;               /* the winner's result was not PyTorch's */
} tally;

typedef struct profile {
    LIST(tally) tallies; /* the largest count times floor first */
    json_t *pythons; /* how to start each Python that loaded the hooks, by its PyTorch's version */
} profile;

/* A line that a kill has cut short is left out. Free the profile after a failure too. */
bool profile_read(const char *path, profile *profile, error *error);

/* Works out each floor, and sorts. */
bool profile_weigh(profile *profile, const gpu *gpu, int device, error *error);

void profile_free(profile *profile);

/* False for a call that no kernel takes, or one of a user's own kernel. */
bool tally_problem(const tally *tally, problem *problem);
