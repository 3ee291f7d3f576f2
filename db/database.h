/* The SQLite file: opening, migration, transactions and statements. A call that fails returns
 * false and leaves its reason in `message`. One thread at a time may use a database. */
#ifndef DB_DATABASE_H
#define DB_DATABASE_H

#include <limits.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DATABASE_VERSION = 1, GPU_NAME_SIZE = 128 };

typedef struct database {
    sqlite3 *connection; /* NULL while the file does not exist */
    bool has_schema, writable;
    char path[PATH_MAX];
    char message[PATH_MAX + 512];
} database;

typedef struct gpu_model {
    char name[GPU_NAME_SIZE];
    int capability, multiprocessors; /* 0 if only the name is known */
} gpu_model;

/* Opens `path`; or if NULL, $TUNE_DB; or else the file in the XDG data folder. Creates and changes
 * nothing: a missing file reads as empty until database_begin. Close it even after a failure. */
bool database_open(database *db, const char *path);
void database_close(database *db);

/* An empty database that lasts until it is closed. */
bool database_open_private(database *db);

/* Whether database_begin can be expected to work. Changes nothing. */
bool database_check_writable(database *db);

/* Starts a write transaction, creating or migrating the file if need be. */
bool database_begin(database *db);

/* Commits if `ok`, else rolls back. Returns whether it committed. */
bool database_end(database *db, bool ok);

/* Passes on one of SQLite's results. */
bool database_check(database *db, int result);

/* Returns false to stop early, which is not a failure. */
typedef bool row_visitor(void *context, sqlite3_stmt *row);

/* Runs one statement and gives its rows to `visit`, which may be NULL. Each letter of `types`
 * binds the next argument: s a string or NULL, i an int, l an int64_t, d a double with NaN for
 * NULL, b a pointer and a size_t. */
bool database_query(database *db, row_visitor *visit, void *context, const char *sql,
                    const char *types, ...);

/* A visitor that stores the first column in an int64_t. */
bool row_to_integer(void *integer, sqlite3_stmt *row);

/* NULL reads as "" and as NaN. */
const char *row_text(sqlite3_stmt *row, int column);
double row_real(sqlite3_stmt *row, int column);

/* Reads a name, a capability and a multiprocessor count, from `column` on. */
gpu_model row_gpu(sqlite3_stmt *row, int column);

/* Creates the folder that holds `path`, and its parents. Sets errno on failure. */
bool make_parent_folders(const char *path);

#endif
