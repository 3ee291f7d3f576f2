#include "tuner/store/ledger.h"

#include "runtime/winners/lookup.h"

static bool add_result(void *results, sqlite3_stmt *row) {
    json_object_set_new(results, row_text(row, 0), json_loads(row_text(row, 1), 0, NULL));
    return true;
}

json_t *ledger_read(const ledger *ledger, error *error) {
    json_t *results = json_object();
    const bool ok = database_query(ledger->db, add_result, results,
                                   "SELECT key, result FROM progress WHERE command = ?", "s",
                                   ledger->command.hex);
    if (!database_ok(ledger->db, ok, error)) json_decref(results);
    return ok ? results : NULL;
}

bool ledger_note(const ledger *ledger, const json_t *result, error *error) {
    char *line = json_line(result);
    const bool ok =
        database_query(ledger->db, NULL, NULL, "INSERT OR REPLACE INTO progress VALUES (?, ?, ?)",
                       "sss", ledger->command.hex, get_text(result, "key"), line);
    free(line);
    return database_ok(ledger->db, ok, error);
}

bool ledger_clear(const ledger *ledger, error *error) {
    return database_ok(ledger->db,
                       database_query(ledger->db, NULL, NULL,
                                      "DELETE FROM progress WHERE command = ?", "s",
                                      ledger->command.hex),
                       error);
}
