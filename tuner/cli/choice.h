/* The one candidate that `tune export` and `tune explain` are about. */
#pragma once

#include "tuner/cli/target.h"

typedef struct choice {
    candidate *candidate; /* built */
    const char *origin;   /* "winner", "trial" or "default" */
    problem problem;      /* a winner's own, which may be a range */
    double time_us;       /* NaN for a default */

    /* From the problem's winner, if it has one. Only trials under its conditions count. */
    roofline roofline;
    double floor_us;
    conditions conditions;
} choice;

/* The stored winner; or with a `config` or no winner, the fastest trial that matches; or else what
 * a search would try first. The caller frees the candidate, after a failure too. */
bool choose_candidate(const arguments *arguments, target *target, const gpu *gpu,
                      const char *config, choice *choice, error *error);

/* Compiles within --compile-timeout. */
bool build_candidate(const arguments *arguments, candidate *candidate, error *error);

/* "The stored winner", and so on. */
const char *choice_title(const choice *choice);
