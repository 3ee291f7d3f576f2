#include "tuner/store/archive.h"

#include "db/verdicts.h"

#include <string.h>

/* clang-format off */
#define TRIAL_FIELDS(_) \
    _"number,"_"family,"_"config,"_"fingerprint,"_"outcome,"_"detail,"_"time_us,"_"samples," \
    _"rel_error,"_"registers,"_"spill_bytes,"_"shared_bytes,"_"search_s,"_"compile_s," \
    _"verify_s,"_"elapsed_s"
#define WINNER_FIELDS(_) \
    _"config,"_"fingerprint,"_"verified,"_"time_us,"_"vendor,"_"vendor_us,"_"floor_us," \
    _"rel_error,"_"disturbed,"_"flops,"_"bytes,"_"peak_flops,"_"peak_bytes,"_"plan,"_"recipe," \
    _"source,"_"cubin,"_"checksum,"_"kernels,"_"ptx"
#define VERDICT_FIELDS(_) \
    _"gpu,"_"pytorch,"_"form,"_"problem,"_"volume,"_"faster,"_"tune_us,"_"pytorch_us," \
    _"tune_host_us,"_"pytorch_host_us,"_"measured"
/* clang-format on */
#define OF_RUNS " JOIN problems p ON p.id = r.problem_id JOIN gpus g ON g.id = r.gpu_id"
#define FOR_KEY " WHERE (?1 IS NULL OR key = ?1)"
#define IN_ORDER " ORDER BY key, g.name, capability, multiprocessors, started, uid"

enum { FIRST_SCHEMA_QUERIES = 3 };

/* ---- Reading ---- */

static json_t *hex_value(const char *kind, const void *bytes, size_t count) {
    auto_free char *digits = in_hex(bytes, count);
    return json_pack("{ss}", kind, digits);
}

static json_t *value_of(sqlite3_stmt *row, int column) {
    const int type = sqlite3_column_type(row, column);
    if (type == SQLITE_INTEGER) return json_integer(sqlite3_column_int64(row, column));
    if (type == SQLITE_FLOAT || type == SQLITE_NULL) return json_figure(row_real(row, column));
    const void *bytes = sqlite3_column_blob(row, column);
    const size_t count = (size_t)sqlite3_column_bytes(row, column);
    json_t *text = type == SQLITE_TEXT ? json_stringn(count ? bytes : "", count) : NULL;
    return text ? text : hex_value(type == SQLITE_TEXT ? "text" : "blob", bytes, count);
}

static json_t *record_of(sqlite3_stmt *row) {
    json_t *record = json_object();
    for (int i = 0; i < sqlite3_column_count(row); i++)
        json_object_set_new(record, sqlite3_column_name(row, i), value_of(row, i));
    return record;
}

bool archive_mark_end(database *db, archive_mark *mark, error *error) {
    bool has_all;
    return database_has_verdicts(db, &has_all, error) &&
           (!has_all ||
            database_integer(&mark->last[3], db, error, "SELECT max(id) FROM energies", "")) &&
           database_integer(&mark->last[0], db, error, "SELECT max(id) FROM runs", "") &&
           database_integer(&mark->last[1], db, error, "SELECT max(id) FROM trials", "") &&
           database_integer(&mark->last[2], db, error, "SELECT max(id) FROM winners", "");
}

bool archive_each(database *db, const char *key, archive_mark *mark, record_taker *take,
                  void *context, error *error) {
    /* clang-format off */
    static const char *const queries[] = {
        "SELECT uid AS run, g.name AS gpu, capability, multiprocessors, key, op, variant, shape,"
        " started, problem, r.name, group_name, space, strategy, seed, cache, versions"
        " FROM runs r" OF_RUNS FOR_KEY " AND r.id > ?2" IN_ORDER,
        "SELECT uid AS trial, " TRIAL_FIELDS("") " FROM trials t JOIN runs r ON r.id = run_id"
        OF_RUNS FOR_KEY " AND t.id > ?2" IN_ORDER ", number",
        "SELECT uid AS winner, " WINNER_FIELDS("") " FROM winners w JOIN runs r ON r.id = run_id"
        OF_RUNS FOR_KEY " AND w.id > ?2" IN_ORDER,
        "SELECT fingerprint AS energy, gpu, cache, joules, interval_j, measured FROM energies"
        " WHERE id > ?2 AND (?1 IS NULL OR fingerprint IN (SELECT fingerprint FROM trials"
        " JOIN runs r ON r.id = run_id" OF_RUNS FOR_KEY ")) ORDER BY 1, 2, 3",
        "SELECT fingerprint AS verdict, " VERDICT_FIELDS("") " FROM verdicts WHERE ?2 = 0 AND"
        " (?1 IS NULL OR fingerprint IN (SELECT fingerprint FROM winners"
        " JOIN problems p ON p.id = problem_id WHERE key = ?1)) ORDER BY 1, 2, 3, 4, 5",
        ("SELECT command AS program, gpu, account, measured FROM programs"
        " WHERE ?1 IS NULL AND ?2 = 0 ORDER BY 1, 2")};
    /* clang-format on */
    bool has_all = false;
    bool ok = database_run(db, error, "BEGIN", "") && database_has_verdicts(db, &has_all, error);
    const int count = !has_all ? FIRST_SCHEMA_QUERIES
                      : mark   ? COUNT_OF(mark->last)
                               : COUNT_OF(queries);
    for (int i = 0; ok && i < count; i++) {
        auto_cursor found =
            database_select(db, error, queries[i], "sl", key, mark ? mark->last[i] : 0);
        while (ok && cursor_next(&found)) {
            json_auto_t *record = record_of(found.row);
            ok = take(context, record, error);
        }
        ok = ok && found.ok;
    }
    ok = ok && (!mark || archive_mark_end(db, mark, error));
    return db->has_schema ? database_end(db, ok, error) : ok;
}

static bool append(void *records, json_t *record, error *error) {
    return json_array_append(records, record) == 0 || fail_memory(error);
}

json_t *archive_read(database *db, const char *key, archive_mark *mark, error *error) {
    json_auto_t *records = json_array();
    return archive_each(db, key, mark, append, records, error) ? json_incref(records) : NULL;
}

/* ---- Adding ---- */

enum {
    ADD_GPU,
    ADD_PROBLEM,
    ADD_RUN,
    ADD_TRIAL,
    COUNT_RIVALS,
    ADD_WINNER,
    ADD_ENERGY,
    ADD_VERDICT,
    ADD_PROGRAM,
    STATEMENTS
};

#define RUN_NAMED(name) "(SELECT id FROM runs WHERE uid = " name ")"
#define RIVALS                                                                                     \
    " FROM winners w JOIN runs theirs ON theirs.id = w.run_id WHERE w.gpu_id = r.gpu_id AND "      \
    "w.problem_id = r.problem_id"

/* clang-format off */
static const char *const statements[STATEMENTS] = {
    "INSERT INTO gpus (name, capability, multiprocessors) VALUES (:gpu, :capability, "
    ":multiprocessors) ON CONFLICT DO NOTHING",
    "INSERT INTO problems (key, op, variant, shape) VALUES (:key, :op, :variant, :shape) ON "
    "CONFLICT DO NOTHING",
    "INSERT INTO runs (uid, gpu_id, problem_id, started, problem, name, group_name, space, "
    "strategy, seed, cache, versions)"
    " SELECT :run, g.id, p.id, :started, :problem, :name, :group_name, :space, :strategy, :seed, "
    ":cache, :versions"
    " FROM gpus g, problems p WHERE g.name = :gpu AND capability = :capability AND multiprocessors "
    "= :multiprocessors"
    " AND key = :key ON CONFLICT DO NOTHING",
    "INSERT INTO trials (run_id, " TRIAL_FIELDS("") ") VALUES (" RUN_NAMED(":trial") ", "
    TRIAL_FIELDS(":") ") ON CONFLICT DO NOTHING",
    "SELECT (SELECT count(*)" RIVALS
    " AND w.fingerprint != :fingerprint) FROM runs r WHERE uid = :winner",
    "INSERT OR REPLACE INTO winners (gpu_id, problem_id, run_id, " WINNER_FIELDS("") ")"
    " SELECT gpu_id, problem_id, id, " WINNER_FIELDS(":") " FROM runs r WHERE uid = :winner"
    " AND NOT EXISTS (SELECT 1" RIVALS
    " AND (w.verified, theirs.started, theirs.uid) >= (:verified, r.started, r.uid))",
    "INSERT OR REPLACE INTO energies (fingerprint, gpu, cache, joules, interval_j, measured)"
    " SELECT :energy, :gpu, :cache, :joules, :interval_j, :measured WHERE NOT EXISTS (SELECT 1"
    " FROM energies WHERE (fingerprint, gpu, cache) = (:energy, :gpu, :cache)"
    " AND (measured, joules) >= (:measured, :joules))",
    "INSERT OR REPLACE INTO verdicts (fingerprint, " VERDICT_FIELDS("") ")"
    " SELECT :verdict, " VERDICT_FIELDS(":") " WHERE NOT EXISTS (SELECT 1 FROM verdicts"
    " WHERE (fingerprint, gpu, pytorch, form, problem) = (:verdict, :gpu, :pytorch, :form, :problem)"
    " AND (measured, tune_us) >= (:measured, :tune_us))",
    "INSERT OR REPLACE INTO programs (command, gpu, account, measured)"
    " SELECT :program, :gpu, :account, :measured WHERE NOT EXISTS (SELECT 1 FROM programs"
    " WHERE (command, gpu) = (:program, :gpu) AND (measured, account) >= (:measured, :account))"};
/* clang-format on */

static int bind_hex(sqlite3_stmt *statement, int index, const json_t *value) {
    const bool is_text = json_object_get(value, "text");
    const char *digits = get_text(value, is_text ? "text" : "blob");
    const size_t length = strlen(digits);
    if (length % 2 || strspn(digits, "0123456789abcdef") != length) return SQLITE_MISMATCH;
    char *bytes = allocate(length / 2 + 1, 1);
    for (size_t i = 0; i < length; i++)
        bytes[i / 2] =
            (char)(bytes[i / 2] * 16 + (digits[i] <= '9' ? digits[i] - '0' : digits[i] - 'a' + 10));
    return is_text ? sqlite3_bind_text64(statement, index, bytes, length / 2, free, SQLITE_UTF8)
                   : sqlite3_bind_blob64(statement, index, bytes, length / 2, free);
}

static int bind(sqlite3_stmt *statement, int index, const json_t *value) {
    if (json_is_integer(value))
        return sqlite3_bind_int64(statement, index, json_integer_value(value));
    if (json_is_real(value)) return sqlite3_bind_double(statement, index, json_real_value(value));
    if (json_is_string(value))
        return sqlite3_bind_text64(statement, index, json_string_value(value),
                                   json_string_length(value), SQLITE_STATIC, SQLITE_UTF8);
    if (json_is_object(value)) return bind_hex(statement, index, value);
    return json_is_null(value) ? sqlite3_bind_null(statement, index) : SQLITE_MISMATCH;
}

/* Adds to `count`, if that is given, the rows that changed or the number that was selected. */
static bool run_on(database *db, sqlite3_stmt *statement, const json_t *record, int64_t *count,
                   error *error) {
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const char *name = sqlite3_bind_parameter_name(statement, i) + 1;
        if (bind(statement, i, json_object_get(record, name)) != SQLITE_OK)
            return refuse(error, "%s is missing or damaged", name);
    }
    const int result = sqlite3_step(statement);
    const bool selects = sqlite3_column_count(statement) > 0;
    const bool ok = database_check(db, result, error) &&
                    (!selects || result == SQLITE_ROW || refuse(error, "it belongs to no run"));
    if (ok && count)
        *count += selects ? sqlite3_column_int64(statement, 0) : sqlite3_changes(db->connection);
    sqlite3_reset(statement);
    return ok;
}

bool archive_add(void *context, json_t *record, error *error) {
    archive_adder *adder = context;
    database *db = adder->db;
    archive_counts *counts = &adder->counts;
    sqlite3_stmt **prepared = adder->prepared;
    _Static_assert(COUNT_OF(adder->prepared) == STATEMENTS, "an adder holds each statement");
    for (int i = 0; i < STATEMENTS; i++)
        if (!prepared[i] &&
            !database_check(
                db, sqlite3_prepare_v2(db->connection, statements[i], -1, &prepared[i], NULL),
                error))
            return false;
    if (json_object_get(record, "trial"))
        return run_on(db, prepared[ADD_TRIAL], record, &counts->trials, error);
    if (json_object_get(record, "energy"))
        return run_on(db, prepared[ADD_ENERGY], record, NULL, error);
    if (json_object_get(record, "verdict"))
        return run_on(db, prepared[ADD_VERDICT], record, NULL, error);
    if (json_object_get(record, "program"))
        return run_on(db, prepared[ADD_PROGRAM], record, NULL, error);
    if (json_object_get(record, "winner"))
        return run_on(db, prepared[COUNT_RIVALS], record, &counts->contested, error) &&
               run_on(db, prepared[ADD_WINNER], record, &counts->winners, error);
    return run_on(db, prepared[ADD_GPU], record, NULL, error) &&
           run_on(db, prepared[ADD_PROBLEM], record, NULL, error) &&
           run_on(db, prepared[ADD_RUN], record, &counts->runs, error);
}

bool archive_end(archive_adder *adder, bool ok, error *error) {
    for (int i = 0; i < STATEMENTS; i++) sqlite3_finalize(adder->prepared[i]);
    return database_end(adder->db, ok, error);
}

bool archive_store(database *db, const json_t *records, error *error) {
    archive_adder adder = {.db = db};
    bool ok = true;
    if (!database_begin(db, error)) return false;
    for (size_t i = 0; ok && i < json_array_size(records); i++)
        ok = archive_add(&adder, json_array_get(records, i), error);
    return archive_end(&adder, ok, error);
}
