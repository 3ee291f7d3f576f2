/* The SQLite file: opening, migration, transactions and statements. One thread at a time may use a
 * database. Its failures are TUNE_BAD_DATABASE. */
#pragma once

#include "runtime/base/error.h"

#include <limits.h>
#include <sqlite3.h>

enum { DATABASE_VERSION = 2, GPU_NAME_SIZE = 128 };

typedef struct database {
    sqlite3 *connection; /* NULL while the file does not exist */
    bool has_schema, writable;
    bool was_busy; /* a statement has found the file locked */
    char path[PATH_MAX];
} database;

typedef struct gpu_model {
    char name[GPU_NAME_SIZE];
    int capability, multiprocessors; /* 0 if only the name is known */
} gpu_model;

/* Opens `path`; or if NULL, $TUNE_DB; or else the file in the XDG data folder. Creates and changes
 * nothing: a missing file reads as empty until database_begin. Close it even after a failure. */
bool database_open(database *db, const char *path, error *error);
void database_close(database *db);

/* The two halves of database_open. The first does not read the file, and sets how long the
 * connection waits for a lock. The second checks that the file is ours, and sets `has_schema`. */
bool database_connect(database *db, const char *path, int patience_ms, error *error);
bool database_identify(database *db, error *error);

/* Opens a file that must exist, to read it without regard for locks. */
bool database_open_unlocked(database *db, const char *path, error *error);

/* An empty database that lasts until it is closed. */
bool database_open_private(database *db, error *error);

/* Whether database_begin can be expected to work. Changes nothing. */
bool database_check_writable(database *db, error *error);

/* Starts a write transaction, creating or migrating the file if need be. */
bool database_begin(database *db, error *error);

/* Commits if `ok`, else rolls back. Returns whether it committed. */
bool database_end(database *db, bool ok, error *error);

/* Passes on one of SQLite's results. */
bool database_check(database *db, int result, error *error);

/* The rows of a running statement. `ok` turns false, with the error filled, if it fails. */
typedef struct cursor {
    database *db;
    error *error;
    sqlite3_stmt *row;
    bool ok;
} cursor;

/* Each letter of `types` binds the next argument, which must outlast the cursor: s a string or
 * NULL, i an int, l an int64_t, d a double with NaN for NULL, b a pointer and a size_t. */
cursor database_select(database *db, error *error, const char *sql, const char *types, ...);
bool cursor_next(cursor *cursor);

/* An auto_cursor is closed when its scope ends. */
void cursor_close(cursor *cursor);
#define auto_cursor __attribute__((cleanup(cursor_close))) cursor

/* Runs a statement to its end. `value`, unless it is NULL, gets the first column. */
bool cursor_finish(cursor cursor, int64_t *value);
#define database_run(...) cursor_finish(database_select(__VA_ARGS__), NULL)
#define database_integer(value, ...) cursor_finish(database_select(__VA_ARGS__), (value))

/* NULL reads as "" and as NaN. */
const char *row_text(sqlite3_stmt *row, int column);
double row_real(sqlite3_stmt *row, int column);

/* Reads a name, a capability and a multiprocessor count, from `column` on. */
gpu_model row_gpu(sqlite3_stmt *row, int column);

/* Creates the folder that holds `path`, and its parents. Sets errno on failure. */
bool make_parent_folders(const char *path);
