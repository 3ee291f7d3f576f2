/* `tune best`, `tune list` and `tune db export`, which only read the database. */
#include "runtime/lookup.h"
#include "tuner/base/files.h"
#include "tuner/cli/commands.h"
#include "tuner/report/summary.h"
#include "tuner/report/trial_export.h"

#include <math.h>
#include <string.h>

/* ---- best ---- */

typedef struct showing {
    const tune_info *info;
    bool json;
} showing;

static bool show_best(void *context, const winner_row *winner) {
    static const char *const matches[] = {"", "exact", "range", "sibling", "nearest"};
    const showing *showing = context;
    const tune_info *info = showing->info;
    if (showing->json) {
        json_t *object = summary_of_winner(winner);
        put_text(object, "match", matches[info->match]);
        put_flag(object, "launchable", info->launchable);
        json_print(object);
        return false;
    }
    printf("%s on %s\n  match   %s%s\n  winner  %s\n  time    %s us%s\n", winner->key,
           winner->gpu.name, matches[info->match],
           info->launchable ? "" : ": advice only, not verified for your problem and GPU",
           winner->config, figure_time(winner->time_us).text,
           winner->verified ? "" : ", UNVERIFIED");
    if (*winner->vendor)
        printf("  vendor  %s %s us; speed-up %s\n", winner->vendor,
               figure_time(winner->vendor_us).text,
               figure_ratio(winner->vendor_us / winner->time_us).text);
    return false;
}

bool run_best(const arguments *arguments, target *target, error *error) {
    database *db = &target->db;
    gpu_model gpu;
    int misses = 0;
    if (!target_model(arguments, target, &gpu, error)) return false;
    for (int i = 0; i < target->requests.count; i++) {
        match match;
        showing showing = {&match.info, flag_text(arguments, "json")};
        if (lookup(db, &gpu, &target->requests.items[i].problem, true, &match, error)) {
            const winner_filter filter = {.id = match.winner};
            if (!database_ok(db, winners_visit(db, &filter, show_best, &showing), error))
                return false;
        } else if (error->status == TUNE_MISS) {
            fprintf(stderr, "tune: %s\n", error->message);
            misses++;
        } else {
            return false;
        }
    }
    return misses == 0 || fail(error, TUNE_MISS, "%s", "");
}

/* ---- list ---- */

typedef struct listing {
    const arguments *arguments;
    table table;
    FILE *priors;
} listing;

static bool is_wanted(const arguments *arguments, const winner_row *winner) {
    const char *gpu = flag_text(arguments, "gpu"), *op = arguments->subject;
    char name[NAME_SIZE];
    copy_text(name, sizeof name, winner->key);
    name[strcspn(name, " ")] = '\0';
    return (!gpu || gpu_names_equal(gpu, winner->gpu.name)) &&
           (!op || strcmp(op, operation_named(name) ? name : USER_KERNEL) == 0);
}

static bool list_winner(void *context, const winner_row *winner) {
    listing *listing = context;
    if (!is_wanted(listing->arguments, winner)) return true;
    if (listing->priors) {
        fprintf(listing->priors, "%s\t%s\t%s\n", winner->gpu.name, winner->problem, winner->config);
    } else if (flag_text(listing->arguments, "json")) {
        json_print(summary_of_winner(winner));
    } else {
        char *family = duplicate_text(winner->config);
        char *name = strchr(family, '=') ? strchr(family, '=') + 1 : family;
        name[strcspn(name, ",")] = '\0';
        table_add(&listing->table, winner->gpu.name, winner->key, name,
                  figure_time(winner->time_us).text,
                  winner->verified ? figure_ratio(winner->vendor_us / winner->time_us).text
                                   : "unverified");
        free(family);
    }
    return true;
}

bool run_list(const arguments *arguments, target *target, error *error) {
    listing listing = {.arguments = arguments, .table.alignment = "lllrr"};
    table_add(&listing.table, "gpu", "problem", "family", "time us", "speed-up");
    const int heading_cells = listing.table.cells.count;
    const bool ok = database_ok(
        &target->db, winners_visit(&target->db, &(winner_filter){0}, list_winner, &listing), error);
    if (listing.table.cells.count > heading_cells) {
        table_print(&listing.table);
    } else if (ok && !flag_text(arguments, "json")) {
        fprintf(stderr, "%s has no such winners\n", target->db.path);
    }
    table_free(&listing.table);
    return ok;
}

/* ---- db export ---- */

enum { FORMAT_CSV, FORMAT_T4, FORMAT_PRIORS };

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

/* The text is finished before the file is touched, so that a failure loses nothing. */
bool run_db_export(const arguments *arguments, target *target, error *error) {
    static const char *const formats[] = {"csv", "t4", "priors", NULL};
    const char *path = flag_text(arguments, "out");
    int format = FORMAT_CSV;
    if (!flag_choice(arguments, "format", formats, &format, error)) return false;
    if (path && files_are_one(path, target->db.path))
        return refuse(error, "--out names the database itself");
    text written = {0};
    FILE *out = open_memstream(&written.data, &written.length);
    if (!out) return fail_memory(error);
    listing listing = {.arguments = arguments, .priors = out};
    bool ok =
        format == FORMAT_PRIORS
            ? database_ok(&target->db,
                          winners_visit(&target->db, &(winner_filter){0}, list_winner, &listing),
                          error)
            : write_trials(arguments, target, format, out, error);
    if (fclose(out) != 0 && ok) ok = fail_memory(error);
    if (ok && path) ok = file_write(path, written.data, written.length, error);
    if (ok && !path) fwrite(written.data, 1, written.length, stdout);
    text_free(&written);
    return ok;
}
