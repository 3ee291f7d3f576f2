#include "db/energies.h"

#include "db/verdicts.h"

#include <math.h>

bool energies_find(database *db, energy_row *row, error *error) {
    bool has_table;
    row->joules = row->interval_j = NAN;
    if (!database_has_verdicts(db, &has_table, error)) return false;
    if (!has_table) return true;
    auto_cursor found = database_select(
        db, error,
        "SELECT joules, interval_j FROM energies WHERE (fingerprint, gpu, cache) = (?, ?, ?)",
        "sss", row->fingerprint, row->gpu, row->cache);
    if (cursor_next(&found)) {
        row->joules = row_real(found.row, 0);
        row->interval_j = row_real(found.row, 1);
    }
    return found.ok;
}

bool energies_store(database *db, const energy_row *row, error *error) {
    return isnan(row->joules) || database_run(db, error,
                                              "INSERT OR REPLACE INTO energies (fingerprint, gpu, "
                                              "cache, joules, interval_j) VALUES (?, ?, ?, ?, ?)",
                                              "sssdd", row->fingerprint, row->gpu, row->cache,
                                              row->joules, row->interval_j);
}
