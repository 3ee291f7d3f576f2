/* `tune db`: export, import, merge, check and prune. */
#include "runtime/plan/plan.h"
#include "runtime/winners/lookup.h"
#include "tuner/cli/commands.h"
#include "tuner/export/trial_export.h"
#include "tuner/report/summary.h"
#include "tuner/run/priors.h"
#include "tuner/store/archive.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* ---- export ---- */

enum { FORMAT_TEXT, FORMAT_CSV, FORMAT_T4, FORMAT_PRIORS };

/* The problem that the flags name; or with none, the only one in the database. */
static bool choose_problem(const arguments *arguments, target *target, char key[PROBLEM_TEXT_SIZE],
                           error *error) {
    database *db = &target->db;
    int64_t count = 0;
    if (!names_problems(arguments) &&
        !database_ok(db, problems_count(db, &count, key, PROBLEM_TEXT_SIZE), error))
        return false;
    if (count != 1 && arguments->subject)
        problem_format(&target->requests.items[0].problem, PROBLEM_KEY, key);
    return count == 1 || arguments->subject ||
           refuse(error,
                  "%s has trials of %lld problems; name one, as in `tune db export gemm --m 64 --n "
                  "64 --k 64`",
                  db->path, (long long)count);
}

static bool write_trials(const arguments *arguments, target *target, int format, FILE *out,
                         error *error) {
    char key[PROBLEM_TEXT_SIZE];
    gpu_model gpu;
    int warm = 0;
    if (!flag_choice(arguments, "cache", cache_names, &warm, error) ||
        !choose_problem(arguments, target, key, error) ||
        !target_model(arguments, target, &gpu, error))
        return false;
    json_t *results = trials_collect(&target->db, &gpu, key, cache_names[warm], error);
    if (!results) return false;
    if (format == FORMAT_T4) {
        trials_write_t4(out, results, &gpu, key);
    } else {
        trials_write_csv(out, results);
    }
    json_decref(results);
    return true;
}

typedef struct listing {
    const arguments *arguments;
    text *out;
} listing;

static bool write_prior(void *context, const winner_row *winner) {
    const listing *listing = context;
    return !winner_is_named(listing->arguments, winner) || priors_write_line(listing->out, winner);
}

static bool write_archive(const arguments *arguments, target *target, text *written, error *error) {
    char key[PROBLEM_TEXT_SIZE];
    if (flag_text(arguments, "gpu") || flag_text(arguments, "cache"))
        return refuse(error, "--gpu and --cache go with another --format");
    if (target->requests.count > 0)
        problem_format(&target->requests.items[0].problem, PROBLEM_KEY, key);
    json_t *records =
        archive_read(&target->db, target->requests.count > 0 ? key : NULL, NULL, error);
    if (!records) return false;
    archive_format(records, written);
    json_decref(records);
    return true;
}

static bool write_other(const arguments *arguments, target *target, int format, text *written,
                        error *error) {
    if (format == FORMAT_PRIORS) {
        text_extend(written, 0);
        return database_ok(&target->db,
                           winners_visit(&target->db, &(winner_filter){0}, write_prior,
                                         &(listing){arguments, written}),
                           error);
    }
    FILE *out = open_memstream(&written->data, &written->length);
    if (!out) return fail_memory(error);
    const bool ok = write_trials(arguments, target, format, out, error);
    return fclose(out) == 0 ? ok : fail_memory(error);
}

static bool exists(const database *db, error *error) {
    return db->has_schema || fail(error, TUNE_BAD_DATABASE, "%s is missing or empty", db->path);
}

bool run_db_export(const arguments *arguments, target *target, error *error) {
    static const char *const formats[] = {"text", "csv", "t4", "priors", NULL};
    int format = FORMAT_TEXT;
    text written = {0};
    const bool ok =
        flag_choice(arguments, "format", formats, &format, error) &&
        (format == FORMAT_TEXT
             ? exists(&target->db, error) && write_archive(arguments, target, &written, error)
             : write_other(arguments, target, format, &written, error)) &&
        target_write_output(arguments, target, &written, error);
    text_free(&written);
    return ok;
}

/* ---- check ---- */

typedef struct inspection {
    int faults, winners;
    error *error;
} inspection;

static bool note_fault(void *context, sqlite3_stmt *row) {
    if (strcmp(row_text(row, 0), "ok") == 0) return true;
    fprintf(stderr, "tune: %s\n", row_text(row, 0));
    return ++((inspection *)context)->faults < 20;
}

static bool inspect_winner(void *context, const winner_row *winner) {
    inspection *inspection = context;
    plan *plan = winner_is_whole(winner, inspection->error)
                     ? plan_parse(winner->plan, inspection->error)
                     : NULL;
    if (!plan) fprintf(stderr, "tune: %s\n", inspection->error->message);
    inspection->faults += !plan;
    inspection->winners++;
    plan_free(plan);
    return true;
}

static bool check_whole(database *db, int *winners, error *error) {
    inspection inspection = {.error = error};
    const bool ok =
        database_query(db, note_fault, &inspection, "PRAGMA integrity_check", "") &&
        database_query(db, note_fault, &inspection,
                       "SELECT 'a row of ' || \"table\" || ' refers to none of ' || parent FROM "
                       "pragma_foreign_key_check",
                       "") &&
        winners_visit(db, &(winner_filter){.with_code = true}, inspect_winner, &inspection);
    *winners = inspection.winners;
    return database_ok(db, ok, error) &&
           (inspection.faults == 0 || fail(error, TUNE_BAD_DATABASE, "%s is damaged", db->path));
}

static bool check_one(const arguments *arguments, target *target, const gpu_model *gpu,
                      const request *request, table *table, int *covered, error *error) {
    char key[PROBLEM_TEXT_SIZE];
    match match;
    problem_format(&request->problem, PROBLEM_KEY, key);
    const bool found = lookup(&target->db, gpu, &request->problem, true, &match, error);
    if (!found && error->status != TUNE_MISS) return false;
    const bool launches = found && match.info.launchable;
    const char *how = found ? match_names[match.info.match] : "none";
    const double speedup = launches && match.info.vendor_time_us > 0
                               ? match.info.vendor_time_us / match.info.time_us
                               : NAN;
    *covered += launches;
    table_add(table, *request->name ? request->name : key, launches ? "yes" : "NO", how,
              figure_ratio(speedup).text);
    if (flag_text(arguments, "json"))
        json_print(json_pack("{so so sb ss so}", "name",
                             *request->name ? json_text(request->name) : json_null(), "key",
                             json_text(key), "covered", (int)launches, "match", how, "speedup",
                             json_figure(speedup)));
    return true;
}

static bool check_coverage(const arguments *arguments, target *target, error *error) {
    table table = {.alignment = "lllr"};
    gpu_model gpu;
    int covered = 0;
    table_add(&table, "problem", "covered", "match", "speed-up");
    bool ok = target_model(arguments, target, &gpu, error);
    for (int i = 0; ok && i < target->requests.count; i++)
        ok =
            check_one(arguments, target, &gpu, &target->requests.items[i], &table, &covered, error);
    if (ok && !flag_text(arguments, "json")) {
        table_print(&table);
        printf("%d of %d are covered on %s\n", covered, target->requests.count, gpu.name);
    }
    table_free(&table);
    return ok && (covered == target->requests.count || fail(error, TUNE_MISS, "%s", ""));
}

bool run_db_check(const arguments *arguments, target *target, error *error) {
    int winners;
    if (!exists(&target->db, error) || !check_whole(&target->db, &winners, error)) return false;
    if (target->requests.count > 0) return check_coverage(arguments, target, error);
    if (flag_text(arguments, "json")) {
        json_print(json_pack("{sb si}", "sound", 1, "winners", winners));
    } else {
        printf("%s is sound, and has %d winners\n", target->db.path, winners);
    }
    return true;
}

/* ---- import and merge ---- */

/* A text goes through a database of its own, so that the same checks apply to both. */
static json_t *read_source(const arguments *arguments, const char *path, error *error) {
    const bool is_text = arguments->command == COMMAND_DB_IMPORT;
    json_t *records = is_text ? archive_parse(path, error) : NULL;
    database source = {0};
    archive_counts counts = {0};
    int winners;
    bool ok =
        is_text
            ? records && database_ok(&source, database_open_private(&source), error) &&
                  (archive_store(&source, records, &counts, error) || fail_in(error, "%s: ", path))
            : database_ok(&source, database_open(&source, path), error) && exists(&source, error);
    copy_text(source.path, sizeof source.path, path);
    ok = ok && check_whole(&source, &winners, error) &&
         (records || (records = archive_read(&source, NULL, NULL, error)));
    database_close(&source);
    if (!ok) json_decref(records);
    return ok ? records : NULL;
}

/* All of the files are added, or none. */
bool run_db_add(const arguments *arguments, target *target, error *error) {
    json_t *all = json_array();
    archive_counts counts = {0};
    bool ok = true;
    for (int i = 0; ok && i < arguments->files.count; i++) {
        json_t *records = read_source(arguments, arguments->files.items[i], error);
        ok = records && json_array_extend(all, records) == 0;
        json_decref(records);
    }
    ok = ok && archive_store(&target->db, all, &counts, error);
    json_decref(all);
    if (ok)
        printf("%s gained %" PRId64 " runs, %" PRId64 " trials and %" PRId64 " winners\n",
               target->db.path, counts.runs, counts.trials, counts.winners);
    if (ok && counts.contested)
        printf("In %" PRId64 " cases there were two winners, and the later one was kept; tuning "
               "the problem again races them.\n",
               counts.contested);
    return ok;
}

/* ---- prune ---- */

#define SLOWER_TRIALS                                                                              \
    " FROM trials WHERE id NOT IN (SELECT id FROM (SELECT id, row_number() OVER"                   \
    " (PARTITION BY gpu_id, problem_id, cache, family ORDER BY time_us, position) AS place"        \
    " FROM last_trials WHERE outcome = 'ok') WHERE place <= ?)"

bool run_db_prune(const arguments *arguments, target *target, error *error) {
    database *db = &target->db;
    const bool dry_run = flag_text(arguments, "dry-run");
    int keep = 10;
    int64_t count = 0;
    if (!flag_integer(arguments, "keep", 0, INT32_MAX, &keep, error) || !exists(db, error) ||
        !database_ok(db, dry_run || database_begin(db), error))
        return false;
    bool ok =
        database_query(db, row_to_integer, &count, "SELECT count(*)" SLOWER_TRIALS, "i", keep);
    if (!dry_run) {
        ok = ok && database_query(db, NULL, NULL, "DELETE" SLOWER_TRIALS, "i", keep);
        ok = database_end(db, ok) && database_query(db, NULL, NULL, "VACUUM", "");
    }
    if (ok)
        printf("%s %" PRId64 " trials; every winner stays\n",
               dry_run ? "This would drop" : "Dropped", count);
    return database_ok(db, ok, error);
}
