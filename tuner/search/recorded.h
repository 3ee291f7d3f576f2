/* The table that `tune replay` reads: parameters, perhaps a family, and then a time. */
#pragma once

#include "tuner/base/csv.h"

typedef struct recorded_row {
    const csv_row *row;
    const char *family; /* "" without that column */
    double time;        /* infinite for a failure */
} recorded_row;

typedef struct recorded {
    csv table;            /* its parameters' numbers are rewritten as C has them */
    LIST(int) parameters; /* their columns */
    LIST(recorded_row) rows;
} recorded;

/* Free it after a failure too. */
bool recorded_read(const char *path, recorded *recorded, error *error);
void recorded_free(recorded *recorded);
