/* The energy of one call of a kernel. */
#pragma once

#include "db/database.h"

/* The columns are those of db/schema-2.sql. A figure that is not known is NaN. */
typedef struct energy_row {
    const char *fingerprint, *gpu, *cache;
    double joules, interval_j;
} energy_row;

/* Fills in the figures of the row that the first three members name. */
bool energies_find(database *db, energy_row *row, error *error);

/* In a transaction. It replaces an earlier measurement, and leaves out a row that has none. */
bool energies_store(database *db, const energy_row *row, error *error);
