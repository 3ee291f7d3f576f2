/* `tune db`: export, import, merge, check and prune. */
#include "db/snapshot.h"
#include "runtime/winners/lookup.h"
#include "tuner/base/files.h"
#include "tuner/cli/commands.h"
#include "tuner/export/trial_export.h"
#include "tuner/report/summary.h"
#include "tuner/run/priors.h"
#include "tuner/store/archive_text.h"

#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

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
    conditions conditions;
    if (!read_conditions(arguments, &conditions, error) ||
        !choose_problem(arguments, target, &key, error) ||
        !target_model(arguments, target, &gpu, error))
        return false;
    if (!flag_text(arguments, "timing") &&
        !conditions_follow_trials(&target->db, &gpu, key.text, &conditions, error))
        return false;
    const trial_choice choice = {&target->db, gpu, key.text, conditions};
    return (format == FORMAT_T4 ? trials_write_t4 : trials_write_csv)(&choice, out, error);
}

static bool exists(const database *db, error *error) {
    return db->has_schema || fail(error, TUNE_BAD_DATABASE, "%s is missing or empty", db->path);
}

static bool write_archive(const arguments *arguments, target *target, FILE *out, error *error) {
    if (!exists(&target->db, error)) return false;
    if (flag_text(arguments, "gpu") || flag_text(arguments, "cache") ||
        flag_text(arguments, "timing"))
        return refuse(error, "--gpu, --cache and --timing go with another --format");
    if (target->requests.count == 0) return archive_write_text(&target->db, NULL, out, error);
    const problem_words key = problem_text(&target->requests.items[0].problem, PROBLEM_KEY);
    return archive_write_text(&target->db, key.text, out, error);
}

static bool write_priors(const arguments *arguments, database *db, FILE *out, error *error) {
    auto_cursor winners = winners_select(db, (winner_filter){0}, error);
    for (winner_row winner; winners_next(&winners, &winner);) {
        auto_text line = {0};
        priors_write_line(&line, &winner);
        if (winner_is_named(arguments, &winner)) fputs(line.data, out);
    }
    return winners.ok;
}

bool run_db_export(const arguments *arguments, target *target, error *error) {
    static const char *const formats[] = {"text", "csv", "t4", "priors", NULL};
    int format = FORMAT_TEXT;
    output out;
    if (!flag_choice(arguments, "format", formats, &format, error) ||
        !target_open_output(arguments, target, &out, error))
        return false;
    const bool ok = format == FORMAT_TEXT ? write_archive(arguments, target, out.draft, error)
                    : format == FORMAT_PRIORS
                        ? write_priors(arguments, &target->db, out.draft, error)
                        : write_trials(arguments, target, format, out.draft, error);
    return output_close(&out, ok, error);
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

static bool check_one(const arguments *arguments, advisor *advisor, const gpu_model *gpu,
                      const request *request, table *table, int *covered, error *error) {
    match match;
    const problem_words key = problem_text(&request->problem, PROBLEM_KEY);
    const bool found = advisor_lookup(advisor, gpu, &request->problem, &match, error);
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
    auto_advisor advisor = {.db = &target->db};
    int covered = 0;
    table_add(&table, "problem", "covered", "match", "speed-up");
    bool ok = target_model(arguments, target, &gpu, error);
    for (int i = 0; ok && i < target->requests.count; i++)
        ok = check_one(arguments, &advisor, &gpu, &target->requests.items[i], &table, &covered,
                       error);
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

/* Texts go through a database of their own, so that the same checks apply to both. */
static bool stage_texts(const arguments *arguments, database *staging, archive_counts *counts,
                        error *error) {
    archive_adder adder = {.db = staging};
    int winners;
    if (!database_open_private(staging, error) || !database_begin(staging, error)) return false;
    bool ok = true;
    for (int i = 0; ok && i < arguments->files.count; i++) {
        copy_text(staging->path, sizeof staging->path, arguments->files.items[i]);
        ok = archive_read_text(arguments->files.items[i], archive_add, &adder, error);
    }
    counts->contested = adder.counts.contested;
    if (arguments->files.count > 1)
        copy_text(staging->path, sizeof staging->path, "one of the texts");
    return archive_end(&adder, ok, error) && check_whole(staging, &winners, error);
}

/* Without an adder, it only checks the file. */
static bool merge_file(const char *path, archive_adder *adder, error *error) {
    database source;
    int winners;
    bool ok = database_open(&source, path, error) && exists(&source, error);
    if (ok && !adder) ok = check_whole(&source, &winners, error);
    if (ok && adder && !files_are_one(path, adder->db->path))
        ok = archive_each(&source, NULL, NULL, archive_add, adder, error);
    database_close(&source);
    return ok;
}

static double bytes_of_files(const arguments *arguments) {
    double bytes = 0;
    struct stat file;
    for (int i = 0; i < arguments->files.count; i++)
        if (stat(arguments->files.items[i], &file) == 0)
            bytes += S_ISREG(file.st_mode) ? (double)file.st_size : INFINITY;
    return bytes;
}

/* `staging` is NULL for a merge. */
static bool add_all(const arguments *arguments, database *staging, archive_adder *adder,
                    error *error) {
    if (!database_begin(adder->db, error)) return false;
    bool ok = !staging || archive_each(staging, NULL, NULL, archive_add, adder, error);
    for (int i = 0; ok && !staging && i < arguments->files.count; i++)
        ok = merge_file(arguments->files.items[i], adder, error);
    return archive_end(adder, ok, error);
}

/* All of the files are added, or none. */
bool run_db_add(const arguments *arguments, target *target, error *error) {
    const bool from_text = arguments->command == COMMAND_DB_IMPORT;
    archive_adder adder = {.db = &target->db};
    database staging = {0};
    bool ok = !from_text || stage_texts(arguments, &staging, &adder.counts, error);
    for (int i = 0; ok && !from_text && i < arguments->files.count; i++)
        ok = merge_file(arguments->files.items[i], NULL, error);
    ok = ok && standby_create(&target->db, bytes_of_files(arguments), error) &&
         add_all(arguments, from_text ? &staging : NULL, &adder, error);
    standby_remove(&target->db);
    database_close(&staging);
    const archive_counts counts = adder.counts;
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
        ok = ok && database_run(db, error, "DELETE" SLOWER_TRIALS, "i", keep) &&
             database_run(
                 db, error,
                 "DELETE FROM verdicts WHERE fingerprint NOT IN (SELECT fingerprint FROM winners)",
                 "") &&
             database_run(db, error,
                          "DELETE FROM energies WHERE fingerprint NOT IN (SELECT fingerprint FROM "
                          "trials UNION SELECT fingerprint FROM winners)",
                          "");
        ok = database_end(db, ok, error) && standby_create(db, INFINITY, error) &&
             database_run(db, error, "VACUUM", "");
        standby_remove(db);
    }
    if (ok)
        printf("%s %" PRId64 " trials; every winner stays\n",
               dry_run ? "This would drop" : "Dropped", count);
    return ok;
}
