#include "tuner/store/ledger.h"

json_t *ledger_read(const ledger *ledger, error *error) {
    json_auto_t *results = json_object();
    auto_cursor noted =
        database_select(ledger->db, error, "SELECT key, result FROM progress WHERE command = ?",
                        "s", ledger->command.hex);
    while (cursor_next(&noted))
        json_object_set_new(results, row_text(noted.row, 0),
                            json_loads(row_text(noted.row, 1), 0, NULL));
    return noted.ok ? json_incref(results) : NULL;
}

bool ledger_note(const ledger *ledger, const json_t *result, error *error) {
    auto_free char *line = json_line(result);
    return database_run(ledger->db, error, "INSERT OR REPLACE INTO progress VALUES (?, ?, ?)",
                        "sss", ledger->command.hex, get_text(result, "key"), line);
}

bool ledger_clear(const ledger *ledger, error *error) {
    return database_run(ledger->db, error, "DELETE FROM progress WHERE command = ?", "s",
                        ledger->command.hex);
}
