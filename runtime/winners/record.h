/* A record of what programs asked for: lines of a count, a tab and a problem. Counts of one problem
 * add up, so that any number of programs can append to one file.
 *
 * The file that $TUNE_RECORD names gets the problems that missed. `tune run` sets $TUNE_RUN to a
 * file that takes its place and gets every call. There a call of PyTorch's has a further tab and a
 * JSON object (see runtime/torch/route.c), and its problem may be empty. */
#pragma once

#include "runtime/base/error.h"

typedef struct record {
    int file; /* -1 if nothing is to be recorded */
    bool of_all;
} record;

bool record_open(record *record, error *error);

/* A failure loses only this line, and must not fail the launch that it is about. */
void record_add(const record *record, const char *line, uint64_t count);
