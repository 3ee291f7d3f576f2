/* A database's contents as JSON records that mean the same in any database: one for each run,
 * trial, winner, energy, verdict and program. Exporting, importing and merging all go through them.
 */
#pragma once

#include "db/database.h"
#include "tuner/base/json.h"

/* How far a database has been read. Start from zero. */
typedef struct archive_mark {
    int64_t last[4];
} archive_mark;

bool archive_mark_end(database *db, archive_mark *mark, error *error);

/* Hears one record, and returns false after filling the error. */
typedef bool record_taker(void *context, json_t *record, error *error);

/* Gives the records of one problem's key, or with NULL of all, in an order that depends on them
 * alone. With a `mark`, only the runs, trials, winners and energies that were added after it; then
 * it moves to the end. */
bool archive_each(database *db, const char *key, archive_mark *mark, record_taker *take,
                  void *context, error *error);

/* The same records, as an array. */
json_t *archive_read(database *db, const char *key, archive_mark *mark, error *error);

typedef struct archive_counts {
    int64_t runs, trials, winners; /* that were new */
    int64_t contested;             /* winners that met another kernel for their problem and GPU */
} archive_counts;

/* Adds records within a transaction. Start from zero, with the database set. */
typedef struct archive_adder {
    database *db;
    archive_counts counts;
    sqlite3_stmt *prepared[9];
} archive_adder;

/* A record_taker for an adder: adds the record if it is new. Times from different rounds cannot be
 * compared, so of two winners a verified one is kept, and then the one from the later run. Of two
 * energies, verdicts or programs the later is kept. So the order of merges does not matter. */
bool archive_add(void *adder, json_t *record, error *error);

/* Ends the adding and its transaction, as database_end does. */
bool archive_end(archive_adder *adder, bool ok, error *error);

/* Adds an array of records, in a transaction of its own. */
bool archive_store(database *db, const json_t *records, error *error);
