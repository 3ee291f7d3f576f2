/* Reading without waiting for a writer. With the rollback journal, a writer locks readers out while
 * it commits, and from the moment that its changes outgrow its cache. So a long writer first leaves
 * a standby copy beside the file, for readers to use meanwhile. Where there is none, a reader goes
 * past the lock, and may then see a change half made. */
#pragma once

#include "db/database.h"

/* Does a reader's queries, and may be called again. Past a lock it must not trust that two queries
 * agree, or that a row's id will keep its meaning. */
typedef bool database_reader(database *db, void *context, error *error);

/* Runs `read` in one transaction, on a database from database_open_to_read. `*settled` says whether
 * it saw the file itself, under its lock; if not, a TUNE_MISS may not last. */
bool database_read(database *db, database_reader *read, void *context, bool *settled, error *error);

/* database_open, for a connection that never waits for a lock. */
bool database_open_to_read(database *db, const char *path, error *error);

/* Call before writing about so many bytes. A small write needs no copy, and gets none. */
bool standby_create(database *db, double bytes, error *error);
void standby_remove(const database *db);
