#include "db/winners.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static uint64_t add_bytes(uint64_t hash, const unsigned char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) hash = (hash ^ bytes[i]) * 0x100000001b3ULL;
    return hash;
}

int64_t winner_checksum(const winner_row *winner) {
    const uint64_t of_plan =
        add_bytes(0xcbf29ce484222325ULL, (const unsigned char *)winner->plan, strlen(winner->plan));
    return (int64_t)add_bytes(of_plan, winner->cubin, winner->cubin_bytes);
}

bool winners_next(cursor *cursor, winner_row *winner) {
    if (!cursor_next(cursor)) return false;
    sqlite3_stmt *row = cursor->row;
    *winner = (winner_row){
        .id = sqlite3_column_int64(row, 0),
        .gpu = row_gpu(row, 1),
        .key = row_text(row, 4),
        .problem = row_text(row, 5),
        .name = row_text(row, 6),
        .group = row_text(row, 7),
        .space = row_text(row, 8),
        .cache = row_text(row, 9),
        .started = row_text(row, 10),
        .versions = row_text(row, 11),
        .config = row_text(row, 12),
        .fingerprint = row_text(row, 13),
        .vendor = row_text(row, 14),
        .verified = sqlite3_column_int(row, 15),
        .time_us = row_real(row, 16),
        .vendor_us = row_real(row, 17),
        .floor_us = row_real(row, 18),
        .rel_error = row_real(row, 19),
        .disturbed = sqlite3_column_int(row, 20),
        .roofline = {row_real(row, 21), row_real(row, 22), row_real(row, 23), row_real(row, 24)}};
    if (sqlite3_column_count(row) == 25) return true;
    winner->plan = row_text(row, 25);
    winner->recipe = row_text(row, 26);
    winner->source = row_text(row, 27);
    winner->cubin = sqlite3_column_blob(row, 28);
    winner->cubin_bytes = (size_t)sqlite3_column_bytes(row, 28);
    winner->checksum = sqlite3_column_int64(row, 29);
    winner->kernels = row_text(row, 30);
    winner->ptx = row_text(row, 31);
    return true;
}

static const char *without_maker(const char *name) {
    return strncasecmp(name, "NVIDIA ", 7) == 0 ? name + 7 : name;
}

/* Unused conditions are left out of the text, so that SQLite picks the index of those in use. */
cursor winners_select(database *db, winner_filter filter, error *error) {
    char sql[1024];
    snprintf(sql, sizeof sql,
             "SELECT w.id, g.name, capability, multiprocessors, key, r.problem, r.name, group_name,"
             " space, cache, started, versions, config, fingerprint, vendor, verified, time_us,"
             " vendor_us, floor_us, rel_error, disturbed, flops, bytes, peak_flops,"
             " peak_bytes%s FROM problems p"
             " JOIN winners w ON w.problem_id = p.id JOIN gpus g ON g.id = w.gpu_id"
             " JOIN runs r ON r.id = w.run_id WHERE %s AND %s AND %s AND %s AND %s"
             " AND (?6 IS NULL OR lower(g.name) IN (lower(?6), lower('NVIDIA ' || ?6)))"
             " AND (?7 = 0 OR (capability = ?7 AND multiprocessors = ?8)) ORDER BY p.id, g.id",
             filter.with_code ? ", plan, recipe, source, cubin, checksum, kernels, ptx" : "",
             filter.id ? "w.id = ?1" : "1", filter.op ? "op = ?2" : "1",
             filter.key ? "key = ?3" : "1", filter.variant ? "variant = ?4" : "1",
             filter.shape ? "shape IN (?5, '')" : "1");
    const gpu_model *gpu = filter.gpu;
    return database_select(db, error, sql, "lsssssii", filter.id, filter.op, filter.key,
                           filter.variant, filter.shape, gpu ? without_maker(gpu->name) : NULL,
                           gpu ? gpu->capability : 0, gpu ? gpu->multiprocessors : 0);
}

bool winners_store(database *db, int64_t run, const winner_row *winner, const char *rival,
                   bool *stored, error *error) {
    const bool ok = database_run(
        db, error,
        "INSERT OR REPLACE INTO winners (gpu_id, problem_id, run_id, config, fingerprint, verified,"
        " time_us, vendor, vendor_us, floor_us, rel_error, disturbed, flops, bytes, peak_flops,"
        " peak_bytes, plan, recipe, source, cubin, checksum, kernels, ptx)"
        " SELECT gpu_id, problem_id, id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"
        " FROM runs WHERE id = ?"
        " AND ? IS (SELECT fingerprint FROM winners w"
        "           WHERE w.gpu_id = runs.gpu_id AND w.problem_id = runs.problem_id)",
        "ssidsdddiddddsssblssls", winner->config, winner->fingerprint, (int)winner->verified,
        winner->time_us, winner->vendor, winner->vendor_us, winner->floor_us, winner->rel_error,
        (int)winner->disturbed, winner->roofline.flops, winner->roofline.bytes,
        winner->roofline.peak_flops, winner->roofline.peak_bytes, winner->plan, winner->recipe,
        winner->source, winner->cubin, winner->cubin_bytes, winner_checksum(winner),
        winner->kernels, winner->ptx, run, rival);
    *stored = ok && sqlite3_changes(db->connection) > 0;
    return ok;
}

bool gpu_names_equal(const char *a, const char *b) {
    return strcasecmp(without_maker(a), without_maker(b)) == 0;
}

bool gpu_models_equal(const gpu_model *a, const gpu_model *b) {
    return gpu_names_equal(a->name, b->name) &&
           (!b->capability ||
            (a->capability == b->capability && a->multiprocessors == b->multiprocessors));
}

bool gpu_models_related(const gpu_model *a, const gpu_model *b) {
    if (a->capability && b->capability) return a->capability == b->capability;
    const char *first = without_maker(a->name), *second = without_maker(b->name);
    const size_t length = strcspn(first, " -");
    /* A word with no digit, such as GeForce, names a brand and not a chip. */
    return strcspn(first, "0123456789") < length && length == strcspn(second, " -") &&
           strncasecmp(first, second, length) == 0;
}

#define ALL_GPUS "SELECT name, capability, multiprocessors FROM gpus ORDER BY id"

bool gpus_complete(database *db, gpu_model *gpu, error *error) {
    auto_cursor gpus = database_select(db, error, ALL_GPUS, "");
    while (cursor_next(&gpus)) {
        const gpu_model stored = row_gpu(gpus.row, 0);
        if (gpu_models_equal(&stored, gpu)) *gpu = stored;
    }
    return gpus.ok;
}

bool gpus_count(database *db, int64_t *count, gpu_model *first, error *error) {
    auto_cursor gpus = database_select(db, error, ALL_GPUS, "");
    for (*count = 0; cursor_next(&gpus); ++*count)
        if (*count == 0) *first = row_gpu(gpus.row, 0);
    return gpus.ok;
}
