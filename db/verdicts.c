#include "db/verdicts.h"

bool database_has_verdicts(database *db, bool *has, error *error) {
    int64_t version = 0;
    const bool ok = database_integer(&version, db, error, "PRAGMA user_version", "");
    *has = version >= 2;
    return ok;
}

#define OF_WINNER                                                                                  \
    "SELECT faster FROM verdicts WHERE (fingerprint, gpu, pytorch, form) = (?1, ?2, ?3, ?4)"

bool verdicts_rule(database *db, const verdict_row *asked, ruling *ruling, error *error) {
    bool has;
    *ruling = NOT_TIMED;
    if (!database_has_verdicts(db, &has, error)) return false;
    if (!has) return true;
    auto_cursor found = database_select(
        db, error,
        "SELECT coalesce((" OF_WINNER " AND problem = ?5),"
        " min((" OF_WINNER " AND volume <= ?6 ORDER BY volume DESC, faster LIMIT 1),"
        "     (" OF_WINNER " AND volume >= ?6 ORDER BY volume, faster LIMIT 1)))",
        "sssssd", asked->fingerprint, asked->gpu, asked->pytorch, asked->form, asked->problem,
        asked->volume);
    if (cursor_next(&found) && sqlite3_column_type(found.row, 0) != SQLITE_NULL)
        *ruling = sqlite3_column_int(found.row, 0) ? FASTER : SLOWER;
    return found.ok;
}

bool verdicts_store(database *db, const verdict_row *row, error *error) {
    return database_run(db, error,
                        "INSERT OR REPLACE INTO verdicts (fingerprint, gpu, pytorch, form, problem,"
                        " volume, faster, tune_us, pytorch_us, tune_host_us, pytorch_host_us)"
                        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        "sssssdidddd", row->fingerprint, row->gpu, row->pytorch, row->form,
                        row->problem, row->volume, (int)row->faster, row->tune_us, row->pytorch_us,
                        row->tune_host_us, row->pytorch_host_us);
}
