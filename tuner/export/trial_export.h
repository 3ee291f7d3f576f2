/* One problem's trials, for replay and for other tuners. Each configuration appears once. */
#pragma once

#include "db/trials.h"
#include "tuner/run/conditions.h"

#include <stdio.h>

typedef struct trial_choice {
    database *db;
    gpu_model gpu;
    const char *key;
    conditions conditions;
} trial_choice;

/* Each fails with TUNE_MISS if there are none. T4 is the Auto-Tuning Association's format. */
bool trials_write_t4(const trial_choice *choice, FILE *out, error *error);
bool trials_write_csv(const trial_choice *choice, FILE *out, error *error);
