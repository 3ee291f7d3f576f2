/* `tune db`: export, import, merge, check and prune. */
#include "runtime/winners/lookup.h"
#include "tuner/cli/commands.h"
#include "tuner/export/trial_export.h"
#include "tuner/report/summary.h"
#include "tuner/run/priors.h"
#include "tuner/store/archive.h"

#include <inttypes.h>
#include <math.h>

/* ---- export ---- */

enum { FORMAT_TEXT, FORMAT_CSV, FORMAT_T4, FORMAT_PRIORS };

/* The problem that the flags name; or with none, the only one in the database. */
static bool choose_problem(const arguments *arguments, target *target, problem_words *key,
                           error *error) {
    database *db = &target->db;
    auto_cursor tally = database_select(db, error, "SELECT count(*), min(key) FROM problems", "");
    const int64_t count =
        !names_problems(arguments) && cursor_next(&tally) ? sqlite3_column_int64(tally.row, 0) : 0;
    if (!tally.ok) return false;
    if (count == 1) copy_text(key->text, sizeof key->text, row_text(tally.row, 1));
    if (count != 1 && arguments->subject)
        *key = problem_text(&target->requests.items[0].problem, PROBLEM_KEY);
    return count == 1 || arguments->subject ||
           refuse(error,
                  "%s has trials of %lld problems; name one, as in `tune db export gemm --m 64 --n "
                  "64 --k 64`",
                  db->path, (long long)count);
}

static bool write_trials(const arguments *arguments, target *target, int format, FILE *out,
                         error *error) {
    problem_words key;
    gpu_model gpu;
    int warm = 0;
    if (!flag_choice(arguments, "cache", cache_names, &warm, error) ||
        !choose_problem(arguments, target, &key, error) ||
        !target_model(arguments, target, &gpu, error))
        return false;
    json_auto_t *results = trials_collect(&target->db, &gpu, key.text, cache_names[warm], error);
    if (!results) return false;
    if (format == FORMAT_T4) {
        trials_write_t4(out, results, &gpu, key.text);
    } else {
        trials_write_csv(out, results);
    }
    return true;
}

static bool write_archive(const arguments *arguments, target *target, text *written, error *error) {
    if (flag_text(arguments, "gpu") || flag_text(arguments, "cache"))
        return refuse(error, "--gpu and --cache go with another --format");
    const bool of_one = target->requests.count > 0;
    const problem_words key = of_one ? problem_text(&target->requests.items[0].problem, PROBLEM_KEY)
                                     : (problem_words){""};
    json_auto_t *records = archive_read(&target->db, of_one ? key.text : NULL, NULL, error);
    if (!records) return false;
    archive_format(records, written);
    return true;
}

static bool write_other(const arguments *arguments, target *target, int format, text *written,
                        error *error) {
    if (format == FORMAT_PRIORS) {
        text_extend(written, 0);
        auto_cursor winners = winners_select(&target->db, (winner_filter){0}, error);
        for (winner_row winner; winners_next(&winners, &winner);)
            if (winner_is_named(arguments, &winner)) priors_write_line(written, &winner);
        return winners.ok;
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
    auto_text written = {0};
    return flag_choice(arguments, "format", formats, &format, error) &&
           (format == FORMAT_TEXT
                ? exists(&target->db, error) && write_archive(arguments, target, &written, error)
                : write_other(arguments, target, format, &written, error)) &&
           target_write_output(arguments, target, &written, error);
}

/* ---- check ---- */

static bool check_whole(database *db, int *winners, error *error) {
    auto_cursor faults = database_select(
        db, error,
        "SELECT * FROM pragma_integrity_check WHERE integrity_check != 'ok' UNION ALL"
        " SELECT 'a row of ' || \"table\" || ' refers to none of ' || parent"
        " FROM pragma_foreign_key_check LIMIT 20",
        "");
    int count = 0;
    for (; cursor_next(&faults); count++) fprintf(stderr, "tune: %s\n", row_text(faults.row, 0));
    if (!faults.ok) return false;
    auto_cursor all = winners_select(db, (winner_filter){.with_code = true}, error);
    *winners = 0;
    for (winner_row winner; winners_next(&all, &winner); ++*winners) {
        auto_plan *plan = winner_is_whole(&winner, error) ? plan_parse(winner.plan, error) : NULL;
        if (!plan) fprintf(stderr, "tune: %s\n", error->message);
        count += !plan;
    }
    return all.ok && (count == 0 || fail(error, TUNE_BAD_DATABASE, "%s is damaged", db->path));
}

static bool check_one(const arguments *arguments, target *target, const gpu_model *gpu,
                      const request *request, table *table, int *covered, error *error) {
    match match;
    const problem_words key = problem_text(&request->problem, PROBLEM_KEY);
    const bool found = lookup(&target->db, gpu, &request->problem, true, &match, error);
    if (!found && error->status != TUNE_MISS) return false;
    const bool launches = found && match.info.launchable;
    const char *how = found ? match_names[match.info.match] : "none";
    const double speedup = launches && match.info.vendor_time_us > 0
                               ? match.info.vendor_time_us / match.info.time_us
                               : NAN;
    *covered += launches;
    table_add(table, *request->name ? request->name : key.text, launches ? "yes" : "NO", how,
              figure_ratio(speedup).text);
    if (flag_text(arguments, "json"))
        json_print(json_pack("{so so sb ss so}", "name",
                             *request->name ? json_text(request->name) : json_null(), "key",
                             json_text(key.text), "covered", (int)launches, "match", how, "speedup",
                             json_figure(speedup)));
    return true;
}

static bool check_coverage(const arguments *arguments, target *target, error *error) {
    auto_table table = {.alignment = "lllr"};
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
    bool ok = is_text ? records && database_open_private(&source, error) &&
                            (archive_store(&source, records, &counts, error) ||
                             fail_in(error, "%s: ", path))
                      : database_open(&source, path, error) && exists(&source, error);
    copy_text(source.path, sizeof source.path, path);
    ok = ok && check_whole(&source, &winners, error) &&
         (records || (records = archive_read(&source, NULL, NULL, error)));
    database_close(&source);
    if (!ok) json_decref(records);
    return ok ? records : NULL;
}

/* All of the files are added, or none. */
bool run_db_add(const arguments *arguments, target *target, error *error) {
    json_auto_t *all = json_array();
    archive_counts counts = {0};
    bool ok = true;
    for (int i = 0; ok && i < arguments->files.count; i++) {
        json_auto_t *records = read_source(arguments, arguments->files.items[i], error);
        ok = records && json_array_extend(all, records) == 0;
    }
    ok = ok && archive_store(&target->db, all, &counts, error);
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
        !(dry_run || database_begin(db, error)))
        return false;
    bool ok = database_integer(&count, db, error, "SELECT count(*)" SLOWER_TRIALS, "i", keep);
    if (!dry_run) {
        ok = ok && database_run(db, error, "DELETE" SLOWER_TRIALS, "i", keep);
        ok = database_end(db, ok, error) && database_run(db, error, "VACUUM", "");
    }
    if (ok)
        printf("%s %" PRId64 " trials; every winner stays\n",
               dry_run ? "This would drop" : "Dropped", count);
    return ok;
}
