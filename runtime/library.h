/* What calls need from a tune_db: its remembered answers, and the queries that make them. */
#pragma once

#include "db/snapshot.h"
#include "runtime/winners/answers.h"

/* The remembered answer, with the answers locked; or NULL, with nothing locked. */
answer *library_recall(tune_db *db, const question *question);

/* Queries the database. A miss is an answer too, and records `recorded`. Returns NULL for a failure
 * that may pass, which is not worth remembering. */
answer *library_answer(tune_db *db, const question *question, const problem *wanted,
                       const problem *recorded, error *error);

/* Takes over `made`. Returns it, or another thread's answer, with the answers locked. */
answer *library_remember(tune_db *db, answer *made);

/* Counts a use of the answer, and says whether it has a kernel. If not, unlocks the answers. */
bool library_accept(tune_db *db, answer *answer, error *error);
void library_unlock(tune_db *db);

/* database_read, on the library's connection. */
bool library_read(tune_db *db, database_reader *read, void *context, bool *settled, error *error);

const record *library_record(const tune_db *db);

/* Tells the record of every use so far. */
void library_flush(tune_db *db);

/* The kernel of runtime/scale.ptx, with this plan. It belongs to `db`. */
bool library_scaler(tune_db *db, const char *plan, tune_kernel *kernel, error *error);
