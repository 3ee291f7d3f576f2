/* How one problem came out. A figure that was not measured is NaN. */
#pragma once

#include "tuner/measure/outcome.h"
#include "tuner/run/session.h"

typedef enum result_status {
    RESULT_OK,
    RESULT_UNVERIFIED, /* a winner of a space that has no reference */
    RESULT_COMPILED,   /* a dry run */
    RESULT_NONE
} result_status;

typedef struct result {
    const request *request;
    const gpu *gpu;
    conditions conditions;
    result_status status;
    error failure; /* why there is none */

    char *config;
    double time_us, interval_us, rel_error;
    double energy_j, energy_interval_j; /* if that was the objective */
    json_t *fastest;                    /* then the winner for time, measured beside it; or NULL */
    char vendor[WORD_SIZE];
    double vendor_us, vendor_interval_us;
    double vendor_part_us; /* of the step that the op's vendor_part names */
    char note[256];        /* on a missing baseline, or an unusual reference */
    double floor_us;       /* over a range, this and the work are geometric means like the times */
    roofline roofline;
    bool disturbed;         /* another program was using the GPU */
    json_t *families, *cpu; /* of a comparison by family, or NULL */

    bool stored;         /* the database now has this kernel as its winner */
    char *stored_config; /* or this one, which it did not beat */
    double stored_us;

    int counts[OUTCOME_COUNT], resumed;
    char *examples[OUTCOME_COUNT]; /* the first trial with each outcome, and its detail */
    double elapsed_s;
} result;
