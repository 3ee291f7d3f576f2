#include "db/database.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { APPLICATION_ID = 0x74756e65 /* "tune" */, BUSY_TIMEOUT_MS = 60000 };

extern const char embedded_db_schema_sql[], embedded_db_schema_2_sql[];

/* Entry i takes a database from version i to version i + 1. */
static const char *const migrations[DATABASE_VERSION] = {embedded_db_schema_sql,
                                                         embedded_db_schema_2_sql};

static bool failed(database *db, const char *reason, error *error) {
    return fail(error, TUNE_BAD_DATABASE, "%s: %s", db->path, reason);
}

bool database_check(database *db, int result, error *error) {
    if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW) return true;
    db->was_busy |= result == SQLITE_BUSY;
    if (db->connection && sqlite3_extended_errcode(db->connection) == SQLITE_READONLY_ROLLBACK)
        return failed(
            db,
            "a writer was killed, and undoing its change needs write access; have someone "
            "who has that run `tune db check`, or copy the file together with its -journal",
            error);
    return failed(db, db->connection ? sqlite3_errmsg(db->connection) : sqlite3_errstr(result),
                  error);
}

static bool execute(database *db, const char *sql, error *error) {
    return database_check(db, sqlite3_exec(db->connection, sql, NULL, NULL, NULL), error);
}

static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool choose_path(database *db, const char *path, error *error) {
    const char *data = environment("XDG_DATA_HOME"), *home = environment("HOME");
    if (!path) path = environment("TUNE_DB");
    const char *start = path ? path : data ? data : home ? home : "";
    const char *rest = path ? "" : data ? "/tune/tune.db" : "/.local/share/tune/tune.db";
    /* "./" keeps SQLite from reading a name such as :memory: or file:x as a request. */
    const char *here = *start == ':' || strncmp(start, "file:", 5) == 0 ? "./" : "";
    if (snprintf(db->path, sizeof db->path, "%s%s%s", here, start, rest) >= (int)sizeof db->path)
        return failed(db, "the path is too long", error);
    return *start || fail(error, TUNE_BAD_DATABASE, "no database: give a path or set TUNE_DB");
}

static bool read_version(database *db, int *version, error *error) {
    db->has_schema = true;
    auto_cursor found =
        database_select(db, error,
                        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                        " FROM pragma_application_id, pragma_user_version",
                        "");
    db->has_schema = false;
    if (!cursor_next(&found)) return false;
    const int application = sqlite3_column_int(found.row, 0);
    *version = sqlite3_column_int(found.row, 1);
    if (application == 0 && *version == 0 && sqlite3_column_int(found.row, 2) == 0) return true;
    if (application != APPLICATION_ID || *version < 1)
        return failed(db, "this SQLite file is not a tune database", error);
    if (*version > DATABASE_VERSION)
        return failed(db, "this database was written by a later release of tune", error);
    return db->has_schema = true;
}

/* Readers ask for write access too, so that they can roll back the journal of a killed writer.
 * SQLite falls back to reading where the file or its mount is read-only. */
static bool connect_to_file(database *db, int flags, int patience_ms, error *error) {
    return database_check(
               db, sqlite3_open_v2(db->path, &db->connection, SQLITE_OPEN_READWRITE | flags, NULL),
               error) &&
           database_check(db, sqlite3_busy_timeout(db->connection, patience_ms), error) &&
           execute(db, "PRAGMA foreign_keys = ON; PRAGMA trusted_schema = OFF", error);
}

bool database_connect(database *db, const char *path, int patience_ms, error *error) {
    *db = (database){0};
    struct stat file;
    if (!choose_path(db, path, error)) return false;
    if (stat(db->path, &file) != 0) return errno == ENOENT || failed(db, strerror(errno), error);
    if (!S_ISREG(file.st_mode)) return failed(db, "not a regular file", error);
    return connect_to_file(db, 0, patience_ms, error);
}

bool database_identify(database *db, error *error) {
    int version;
    return read_version(db, &version, error);
}

bool database_open(database *db, const char *path, error *error) {
    return database_connect(db, path, BUSY_TIMEOUT_MS, error) &&
           (!db->connection || database_identify(db, error));
}

/* SQLite takes no lock on a file that a URI calls immutable, and ignores its journal. */
bool database_open_unlocked(database *db, const char *path, error *error) {
    char uri[4 * PATH_MAX], *end = stpcpy(uri, "file:");
    *db = (database){0};
    snprintf(db->path, sizeof db->path, "%s", path);
    for (const char *each = db->path; *each; each++)
        end += sprintf(end, "%%%02x", (unsigned char)*each);
    stpcpy(end, "?immutable=1");
    const int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI;
    return database_check(db, sqlite3_open_v2(uri, &db->connection, flags, NULL), error) &&
           execute(db, "PRAGMA trusted_schema = OFF", error) && database_identify(db, error);
}

/* SQLite takes an empty name for a temporary file, which it deletes however the process ends. */
bool database_open_private(database *db, error *error) {
    *db = (database){0};
    const bool ok = connect_to_file(db, SQLITE_OPEN_CREATE, 0, error);
    snprintf(db->path, sizeof db->path, "a temporary database");
    return ok;
}

void database_close(database *db) {
    for (sqlite3_stmt *kept; db->connection && (kept = sqlite3_next_stmt(db->connection, NULL));)
        sqlite3_finalize(kept);
    sqlite3_close(db->connection);
    db->connection = NULL;
    db->has_schema = db->writable = false;
}

bool make_parent_folders(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST) return false;
        *slash = '/';
    }
    return true;
}

bool database_check_writable(database *db, error *error) {
    if (db->connection && sqlite3_db_readonly(db->connection, "main"))
        return failed(db, "the database is read-only", error);
    /* The journal goes in the file's folder, or that folder in the nearest one that exists. */
    char folder[PATH_MAX + 2];
    snprintf(folder, sizeof folder, "%s%s", db->path[0] == '/' ? "/" : "./", db->path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash > folder;) {
        *slash = '\0';
        if (access(folder, W_OK) == 0) break;
        if (errno != ENOENT) return failed(db, strerror(errno), error);
    }
    return true;
}

static bool migrate(database *db, error *error) {
    int version;
    if (!read_version(db, &version, error)) return false;
    if (version == DATABASE_VERSION) return true;
    for (; version < DATABASE_VERSION; version++)
        if (!execute(db, migrations[version], error)) return false;
    char stamp[128];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, DATABASE_VERSION);
    return db->has_schema = execute(db, stamp, error);
}

bool database_begin(database *db, error *error) {
    if (!db->connection) {
        if (!make_parent_folders(db->path)) return failed(db, strerror(errno), error);
        if (!connect_to_file(db, SQLITE_OPEN_CREATE, BUSY_TIMEOUT_MS, error)) return false;
    }
    /* A write of up to 16 MB stays in the cache, and so keeps no reader out before it commits.
     * SQLite reads a multiple of 256 pages here as "never spill". */
    if (!db->writable && !execute(db, "PRAGMA cache_spill = 4000", error)) return false;
    /* IMMEDIATE waits for other writers now; a lock upgraded later could only fail. */
    if (!execute(db, "BEGIN IMMEDIATE", error)) return false;
    if (!db->writable && !database_end(db, migrate(db, error), error))
        return db->has_schema = false;
    if (db->writable) return true;
    db->writable = true;
    return database_begin(db, error);
}

bool database_end(database *db, bool ok, error *error) {
    if (ok && execute(db, "COMMIT", error)) return true;
    /* This fails only if SQLite has rolled back already, and the first reason is the one to keep.
     */
    sqlite3_exec(db->connection, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

static int bind_value(sqlite3_stmt *statement, int index, char type, va_list *values) {
    switch (type) {
    case 's':
        return sqlite3_bind_text(statement, index, va_arg(*values, const char *), -1,
                                 SQLITE_STATIC);
    case 'i': return sqlite3_bind_int(statement, index, va_arg(*values, int));
    case 'l': return sqlite3_bind_int64(statement, index, va_arg(*values, int64_t));
    case 'd': return sqlite3_bind_double(statement, index, va_arg(*values, double));
    default: break;
    }
    const void *data = va_arg(*values, const void *);
    return sqlite3_bind_blob64(statement, index, data, va_arg(*values, size_t), SQLITE_STATIC);
}

/* Preparing a lookup takes longer than running it, so a statement stays with its connection. */
static sqlite3_stmt *kept_statement(sqlite3 *connection, const char *sql) {
    sqlite3_stmt *each = sqlite3_next_stmt(connection, NULL);
    while (each && (sqlite3_stmt_busy(each) || strcmp(sqlite3_sql(each), sql) != 0))
        each = sqlite3_next_stmt(connection, each);
    return each;
}

cursor database_select(database *db, error *error, const char *sql, const char *types, ...) {
    cursor made = {db, error, NULL, true};
    if (!db->has_schema) return made;
    made.row = kept_statement(db->connection, sql);
    int result =
        made.row ? SQLITE_OK : sqlite3_prepare_v2(db->connection, sql, -1, &made.row, NULL);
    va_list values;
    va_start(values, types);
    for (int i = 0; types[i] && result == SQLITE_OK; i++)
        result = bind_value(made.row, i + 1, types[i], &values);
    va_end(values);
    made.ok = database_check(db, result, error);
    return made;
}

bool cursor_next(cursor *cursor) {
    if (!cursor->row || !cursor->ok) return false;
    const int result = sqlite3_step(cursor->row);
    cursor->ok = database_check(cursor->db, result, cursor->error);
    if (result != SQLITE_ROW) cursor_close(cursor);
    return result == SQLITE_ROW;
}

void cursor_close(cursor *cursor) {
    if (!cursor->row) return;
    sqlite3_reset(cursor->row);
    sqlite3_clear_bindings(cursor->row);
    cursor->row = NULL;
}

bool cursor_finish(cursor cursor, int64_t *value) {
    while (cursor_next(&cursor))
        if (value) *value = sqlite3_column_int64(cursor.row, 0);
    return cursor.ok;
}

const char *row_text(sqlite3_stmt *row, int column) {
    const unsigned char *text = sqlite3_column_text(row, column);
    return text ? (const char *)text : "";
}

double row_real(sqlite3_stmt *row, int column) {
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN
                                                           : sqlite3_column_double(row, column);
}

gpu_model row_gpu(sqlite3_stmt *row, int column) {
    gpu_model gpu = {"", sqlite3_column_int(row, column + 1), sqlite3_column_int(row, column + 2)};
    snprintf(gpu.name, sizeof gpu.name, "%s", row_text(row, column));
    return gpu;
}
