/* A database's contents as JSON records that mean the same in any database: one for each run, trial
 * and winner. Exporting, importing and merging all go through them. docs/plans.md describes the
 * text form. */
#pragma once

#include "db/database.h"
#include "tuner/base/json.h"

/* How far a database has been read. Start from zero. */
typedef struct archive_mark {
    int64_t last[3];
} archive_mark;

bool archive_mark_end(database *db, archive_mark *mark, error *error);

/* The records of one problem's key, or with NULL of all, in an order that depends on them alone.
 * With a `mark`, only those that were added after it; then it moves to the end. */
json_t *archive_read(database *db, const char *key, archive_mark *mark, error *error);

typedef struct archive_counts {
    int64_t runs, trials, winners; /* that were new */
    int64_t contested;             /* winners that met another kernel for their problem and GPU */
} archive_counts;

/* In a transaction, adds what is new. Times from different rounds cannot be compared, so of two
 * winners a verified one is kept, and then the one from the later run. So the order of merges does
 * not matter. */
bool archive_add(database *db, const json_t *records, archive_counts *counts, error *error);

/* The same, in a transaction of its own. */
bool archive_store(database *db, const json_t *records, archive_counts *counts, error *error);

void archive_format(const json_t *records, text *out);
json_t *archive_parse(const char *path, error *error);
