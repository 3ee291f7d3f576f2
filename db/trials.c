#include "db/trials.h"

bool runs_add(database *db, const run_row *run, int64_t *id, error *error) {
    const gpu_model *gpu = &run->gpu;
    const bool ok =
        database_run(db, error,
                     "INSERT OR IGNORE INTO gpus (name, capability, multiprocessors)"
                     " VALUES (?, ?, ?)",
                     "sii", gpu->name, gpu->capability, gpu->multiprocessors) &&
        database_run(db, error,
                     "INSERT OR IGNORE INTO problems (key, op, variant, shape) VALUES (?, ?, ?, ?)",
                     "ssss", run->key, run->op, run->variant, run->shape) &&
        database_run(db, error,
                     "INSERT INTO runs (gpu_id, problem_id, problem, name, group_name, space,"
                     " strategy, seed, cache, versions)"
                     " SELECT g.id, p.id, ?, ?, ?, ?, ?, ?, ?, ? FROM gpus g, problems p"
                     " WHERE g.name = ? AND capability = ? AND multiprocessors = ? AND key = ?",
                     "ssssslsssiis", run->problem, run->name, run->group, run->space, run->strategy,
                     run->seed, run->cache, run->versions, gpu->name, gpu->capability,
                     gpu->multiprocessors, run->key);
    if (ok) *id = sqlite3_last_insert_rowid(db->connection);
    return ok;
}

#define TRIAL_COLUMNS                                                                              \
    "family, config, fingerprint, outcome, detail, time_us, rel_error, samples, registers,"        \
    " spill_bytes, shared_bytes, search_s, compile_s, verify_s, elapsed_s"

bool trials_add(database *db, int64_t run, const trial_row *trial, error *error) {
    return database_run(
        db, error,
        "INSERT INTO trials (run_id, number, " TRIAL_COLUMNS ")"
        " VALUES (?1, (SELECT coalesce(max(number), 0) + 1 FROM trials WHERE run_id = ?1),"
        " ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        "lsssssddiiiidddd", run, trial->family, trial->config, trial->fingerprint, trial->outcome,
        trial->detail, trial->time_us, trial->rel_error, trial->samples, trial->registers,
        trial->spill_bytes, trial->shared_bytes, trial->search_s, trial->compile_s, trial->verify_s,
        trial->elapsed_s);
}

bool trials_next(cursor *cursor, trial_row *trial) {
    if (!cursor_next(cursor)) return false;
    sqlite3_stmt *row = cursor->row;
    *trial = (trial_row){row_text(row, 0),
                         row_text(row, 1),
                         row_text(row, 2),
                         row_text(row, 3),
                         row_text(row, 4),
                         row_real(row, 5),
                         row_real(row, 6),
                         sqlite3_column_int(row, 7),
                         sqlite3_column_int(row, 8),
                         sqlite3_column_int(row, 9),
                         sqlite3_column_int(row, 10),
                         row_real(row, 11),
                         row_real(row, 12),
                         row_real(row, 13),
                         row_real(row, 14),
                         row_text(row, 15)};
    return true;
}

#define LAST_TRIALS(same)                                                                          \
    "SELECT " TRIAL_COLUMNS ", started, max(started || uid || printf('%09d', number)) AS last"     \
    " FROM problems p JOIN runs r ON r.problem_id = p.id JOIN gpus g ON g.id = r.gpu_id"           \
    " JOIN trials t ON t.run_id = r.id WHERE g.name = ? AND capability = ?"                        \
    " AND multiprocessors = ? AND key = ? AND cache = ? GROUP BY " same " ORDER BY last"

cursor trials_select(database *db, const gpu_model *gpu, const char *key, const char *cache,
                     error *error) {
    return database_select(db, error, LAST_TRIALS("config, fingerprint"), "siiss", gpu->name,
                           gpu->capability, gpu->multiprocessors, key, cache);
}

cursor trials_select_by_config(database *db, const gpu_model *gpu, const char *key,
                               const char *cache, error *error) {
    return database_select(db, error, LAST_TRIALS("config"), "siiss", gpu->name, gpu->capability,
                           gpu->multiprocessors, key, cache);
}
