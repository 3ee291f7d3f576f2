/* How a trial can end. */
#pragma once

typedef enum outcome {
    OUTCOME_OK,
    OUTCOME_PRUNED, /* ruled out without running */
    OUTCOME_COMPILE_ERROR,
    OUTCOME_LAUNCH_ERROR,
    OUTCOME_CRASH,
    OUTCOME_TIMEOUT,
    OUTCOME_WRONG,
    OUTCOME_COUNT
} outcome;

/* Ends with NULL. */
extern const char *const outcome_names[];

/* The detail of a trial that is ok, but whose time may be too long. */
#define DISTURBED_DETAIL "timed while another program was using the GPU"
