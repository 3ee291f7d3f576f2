/* Verdicts: whether a winner was faster than PyTorch's own kernel, for one call. */
#pragma once

#include "db/database.h"

/* The columns are those of db/schema-2.sql. */
typedef struct verdict_row {
    const char *fingerprint, *gpu, *pytorch, *form, *problem;
    double volume;
    bool faster;
    double tune_us, pytorch_us, tune_host_us, pytorch_host_us;
} verdict_row;

typedef enum ruling { NOT_TIMED, SLOWER, FASTER } ruling;

/* What the verdicts say about the call that `asked` names, by its fields up to `volume`. A call
 * that was not timed itself is faster if the winner's nearest timed calls on both sides were. */
bool verdicts_rule(database *db, const verdict_row *asked, ruling *ruling, error *error);

/* In a transaction. It replaces an earlier verdict on the same call. */
bool verdicts_store(database *db, const verdict_row *row, error *error);

/* Whether the file has the tables of db/schema-2.sql. One that no later release than 0.1 has
 * written to lacks them. */
bool database_has_verdicts(database *db, bool *has, error *error);
