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

extern const char embedded_db_schema_sql[];

/* Entry i takes a database from version i to version i + 1. */
static const char *const migrations[DATABASE_VERSION] = {embedded_db_schema_sql};

static bool failed(database *db, const char *reason) {
    snprintf(db->message, sizeof db->message, "%s: %.400s", db->path, reason);
    return false;
}

bool database_check(database *db, int result) {
    if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW) return true;
    return failed(db, db->connection ? sqlite3_errmsg(db->connection) : sqlite3_errstr(result));
}

static bool execute(database *db, const char *sql) {
    return database_check(db, sqlite3_exec(db->connection, sql, NULL, NULL, NULL));
}

static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool choose_path(database *db, const char *path) {
    const char *data = environment("XDG_DATA_HOME"), *home = environment("HOME");
    if (!path) path = environment("TUNE_DB");
    const char *start = path ? path : data ? data : home ? home : "";
    const char *rest = path ? "" : data ? "/tune/tune.db" : "/.local/share/tune/tune.db";
    /* "./" keeps SQLite from reading a name such as :memory: or file:x as a request. */
    const char *here = *start == ':' || strncmp(start, "file:", 5) == 0 ? "./" : "";
    if (snprintf(db->path, sizeof db->path, "%s%s%s", here, start, rest) >= (int)sizeof db->path)
        return failed(db, "the path is too long");
    if (!*start)
        snprintf(db->message, sizeof db->message, "no database: give a path or set TUNE_DB");
    return *start;
}

static bool read_version(database *db, int *version) {
    sqlite3_stmt *row = NULL;
    bool ok =
        database_check(
            db, sqlite3_prepare_v2(
                    db->connection,
                    "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                    " FROM pragma_application_id, pragma_user_version",
                    -1, &row, NULL)) &&
        database_check(db, sqlite3_step(row));
    if (ok) {
        const int application = sqlite3_column_int(row, 0);
        *version = sqlite3_column_int(row, 1);
        const bool blank = application == 0 && *version == 0 && sqlite3_column_int(row, 2) == 0;
        if (!blank && (application != APPLICATION_ID || *version < 1))
            ok = failed(db, "this SQLite file is not a tune database");
        if (ok && *version > DATABASE_VERSION)
            ok = failed(db, "this database was written by a later release of tune");
    }
    sqlite3_finalize(row);
    db->has_schema = ok && *version > 0;
    return ok;
}

/* Readers ask for write access too, so that they can roll back the journal of a killed writer.
 * SQLite falls back to reading where the file or its mount is read-only. */
static bool connect_to_file(database *db, int flags) {
    return database_check(db, sqlite3_open_v2(db->path, &db->connection,
                                              SQLITE_OPEN_READWRITE | flags, NULL)) &&
           database_check(db, sqlite3_busy_timeout(db->connection, BUSY_TIMEOUT_MS)) &&
           execute(db, "PRAGMA foreign_keys = ON; PRAGMA trusted_schema = OFF");
}

bool database_open(database *db, const char *path) {
    *db = (database){0};
    struct stat file;
    int version;
    if (!choose_path(db, path)) return false;
    if (stat(db->path, &file) != 0) return errno == ENOENT || failed(db, strerror(errno));
    if (!S_ISREG(file.st_mode)) return failed(db, "not a regular file");
    return connect_to_file(db, 0) && read_version(db, &version);
}

/* SQLite takes an empty name for a temporary file, which it deletes however the process ends. */
bool database_open_private(database *db) {
    *db = (database){0};
    const bool ok = connect_to_file(db, SQLITE_OPEN_CREATE);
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

bool database_check_writable(database *db) {
    if (db->connection && sqlite3_db_readonly(db->connection, "main"))
        return failed(db, "the database is read-only");
    /* The journal goes in the file's folder, or that folder in the nearest one that exists. */
    char folder[PATH_MAX + 2];
    snprintf(folder, sizeof folder, "%s%s", db->path[0] == '/' ? "/" : "./", db->path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash > folder;) {
        *slash = '\0';
        if (access(folder, W_OK) == 0) break;
        if (errno != ENOENT) return failed(db, strerror(errno));
    }
    return true;
}

static bool migrate(database *db) {
    int version;
    if (!read_version(db, &version)) return false;
    if (version == DATABASE_VERSION) return true;
    for (; version < DATABASE_VERSION; version++)
        if (!execute(db, migrations[version])) return false;
    char stamp[128];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, DATABASE_VERSION);
    return db->has_schema = execute(db, stamp);
}

bool database_begin(database *db) {
    if (!db->connection) {
        if (!make_parent_folders(db->path)) return failed(db, strerror(errno));
        if (!connect_to_file(db, SQLITE_OPEN_CREATE)) return false;
    }
    /* IMMEDIATE waits for other writers now; a lock upgraded later could only fail. */
    if (!execute(db, "BEGIN IMMEDIATE")) return false;
    if (!db->writable && !database_end(db, migrate(db))) return db->has_schema = false;
    if (db->writable) return true;
    db->writable = true;
    return database_begin(db);
}

bool database_end(database *db, bool ok) {
    if (ok && execute(db, "COMMIT")) return true;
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

/* Preparing a lookup takes longer than running it, so a SELECT stays with its connection. */
static sqlite3_stmt *kept_statement(sqlite3 *connection, const char *sql) {
    sqlite3_stmt *each = sqlite3_next_stmt(connection, NULL);
    while (each && (sqlite3_stmt_busy(each) || strcmp(sqlite3_sql(each), sql) != 0))
        each = sqlite3_next_stmt(connection, each);
    return each;
}

bool database_query(database *db, row_visitor *visit, void *context, const char *sql,
                    const char *types, ...) {
    if (!db->has_schema) return true;
    const bool keeps = strncmp(sql, "SELECT", strlen("SELECT")) == 0;
    sqlite3_stmt *statement = keeps ? kept_statement(db->connection, sql) : NULL;
    int result =
        statement ? SQLITE_OK : sqlite3_prepare_v2(db->connection, sql, -1, &statement, NULL);
    va_list values;
    va_start(values, types);
    for (int i = 0; types[i] && result == SQLITE_OK; i++)
        result = bind_value(statement, i + 1, types[i], &values);
    va_end(values);
    if (result == SQLITE_OK) {
        do result = sqlite3_step(statement);
        while (result == SQLITE_ROW && (!visit || visit(context, statement)));
    }
    const bool ok = database_check(db, result);
    if (keeps && statement) {
        sqlite3_reset(statement);
        sqlite3_clear_bindings(statement);
    } else {
        sqlite3_finalize(statement);
    }
    return ok;
}

bool row_to_integer(void *integer, sqlite3_stmt *row) {
    *(int64_t *)integer = sqlite3_column_int64(row, 0);
    return true;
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
