#include "db/snapshot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SMALL_WRITE_BYTES = 4 << 20, RETRY_US = 1000, MOST_RETRIES = 60000 };

typedef struct file_name {
    char text[PATH_MAX + 32];
} file_name;

/* Beside the file itself, so that it is found through any symbolic link. */
static file_name standby_name(const database *db) {
    file_name name;
    const char *file = db->connection ? sqlite3_db_filename(db->connection, "main") : db->path;
    snprintf(name.text, sizeof name.text, "%s-standby", file);
    return name;
}

bool standby_create(database *db, double bytes, error *error) {
    if (!db->has_schema || bytes <= SMALL_WRITE_BYTES) return true;
    const file_name name = standby_name(db);
    char draft[sizeof name + 32];
    snprintf(draft, sizeof draft, "%s.%ld", name.text, (long)getpid());
    unlink(draft);
    bool ok = database_run(db, error, "VACUUM INTO ?", "s", draft);
    if (ok && rename(draft, name.text) != 0)
        ok = fail(error, TUNE_BAD_DATABASE, "%s: %s", name.text, strerror(errno));
    if (!ok) unlink(draft);
    return ok;
}

void standby_remove(const database *db) { unlink(standby_name(db).text); }

static bool read_unlocked(const database *db, const char *file, database_reader *read,
                          void *context, error *error) {
    database other;
    bool ok = database_open_unlocked(&other, file, error);
    memcpy(other.path, db->path, sizeof other.path);
    ok = ok && read(&other, context, error);
    database_close(&other);
    return ok;
}

static bool is_an_answer(tune_status status) {
    return status != TUNE_BAD_DATABASE && status != TUNE_BAD_PLAN;
}

/* A killed writer may have left a standby that is out of date, so its misses are checked. */
static bool read_beside_writer(const database *db, database_reader *read, void *context,
                               error *error) {
    struct error later;
    if (read_unlocked(db, standby_name(db).text, read, context, error)) return true;
    if (read_unlocked(db, db->path, read, context, &later)) return true;
    if (!is_an_answer(error->status) || is_an_answer(later.status)) *error = later;
    return false;
}

static bool read_locked(database *db, database_reader *read, void *context, error *error) {
    struct error unimportant; /* a transaction that has only read cannot fail to end */
    const bool began = db->has_schema;
    db->was_busy = false;
    if (!database_run(db, error, "BEGIN", "")) return false;
    const bool ok = read(db, context, error);
    if (began) database_end(db, false, &unimportant);
    return ok;
}

/* Only a file that is half changed, and has no standby, makes this wait. */
bool database_read(database *db, database_reader *read, void *context, bool *settled,
                   error *error) {
    for (int retries = 0; retries < MOST_RETRIES; retries++, usleep(RETRY_US)) {
        const bool ok = read_locked(db, read, context, error);
        *settled = ok || !db->was_busy;
        if (*settled) return ok;
        if (read_beside_writer(db, read, context, error)) return true;
        if (is_an_answer(error->status)) return false;
    }
    return fail(error, TUNE_BAD_DATABASE, "%s: database is locked", db->path);
}

static bool find_schema(database *db, void *found, error *error) {
    const bool ok = database_identify(db, error);
    *(bool *)found = db->has_schema;
    return ok;
}

bool database_open_to_read(database *db, const char *path, error *error) {
    bool has_schema = false, settled;
    if (!database_connect(db, path, 0, error)) return false;
    if (db->connection && !database_read(db, find_schema, &has_schema, &settled, error))
        return false;
    db->has_schema = has_schema;
    return true;
}
