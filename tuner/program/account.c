#include "tuner/program/account.h"

#include "runtime/likeness.h"
#include "runtime/winners/lookup.h"
#include "tuner/program/judge.h"
#include "tuner/report/figures.h"

#include <math.h>

#define TOO_LARGE "it does not fit in the GPU's free memory"

/* How one tally's calls fare now. Its times are for one call, or NaN. */
typedef struct standing {
    const char *reason; /* why no winner serves, or NULL */
    double before_us, after_us;
} standing;

static const char *why_no_winner(const problem *wanted, const json_t *tuned) {
    FOR_ELEMENTS(result, tuned) {
        problem searched;
        error unreadable;
        if (!problem_parse(&searched, get_text(result, "key"), &unreadable) ||
            !problem_serves(&searched, wanted))
            continue;
        return strstr(get_text(result, "message"), "out of GPU memory")
                   ? TOO_LARGE
                   : "its search found no winner";
    }
    return "the budget went to calls with more to gain";
}

static bool stand_beside_pytorch(const tally *tally, database *db, const gpu_model *gpu,
                                 const match *match, standing *standing, error *error) {
    const verdict_row asked = verdict_of_call(tally->call, match->fingerprint, gpu);
    ruling ruling;
    if (!verdicts_rule(db, &asked, &ruling, error)) return false;
    if (ruling == FASTER)
        standing->after_us =
            strcmp(tally->timed_winner, match->fingerprint) == 0 ? tally->tune_us : NAN;
    standing->reason = ruling == FASTER      ? NULL
                       : tally->is_too_large ? TOO_LARGE
                       : ruling == NOT_TIMED ? "its winner was not timed beside PyTorch"
                       : tally->disagrees    ? "its winner did not give PyTorch's result"
                                             : "PyTorch is as fast";
    return true;
}

static bool stand(const tally *tally, database *db, const gpu_model *gpu, const json_t *tuned,
                  standing *standing, error *error) {
    problem wanted;
    match match;
    *standing =
        (struct standing){get_text(tally->call, "refusal"), tally->pytorch_us, tally->pytorch_us};
    if (!*tally->problem || !problem_parse(&wanted, tally->problem, error)) return true;
    if (!lookup(db, gpu, &wanted, &match, error)) {
        standing->reason = !wanted.operation
                               ? "it is a kernel of your own, for `tune --missed --space`"
                           : tally->is_too_large ? TOO_LARGE
                                                 : why_no_winner(&wanted, tuned);
        return error->status == TUNE_MISS;
    }
    if (tally->call) return stand_beside_pytorch(tally, db, gpu, &match, standing, error);
    const bool is_timed = match.info.match == TUNE_MATCH_EXACT && match.info.vendor_time_us > 0;
    *standing =
        (struct standing){NULL, is_timed ? match.info.vendor_time_us : NAN, match.info.time_us};
    return true;
}

static void add_to(json_t *object, const char *key, int64_t count) {
    put_integer(object, key, get_integer(object, key) + count);
}

/* PyTorch's operators go by their own names, with .out folded in, and the library's by
 * libtune.NAME. */
static json_t *row_for(json_t *rows, const tally *tally) {
    const char *given = tally->call ? strrchr(get_text(tally->call, "operator"), ':') : NULL;
    auto_free char *name =
        given ? formatted("%.*s", (int)strcspn(given + 1, "."), given + 1)
              : formatted("libtune %.*s", (int)strcspn(tally->problem, " "), tally->problem);
    if (!json_object_get(rows, name))
        json_object_set_new_nocheck(rows, name,
                                    json_pack("{so si si si sf sf sf s{}}", "operator",
                                              json_text(name), "calls", 0, "served", 0, "timed", 0,
                                              "before_us", 0.0, "after_us", 0.0, "saved_us", 0.0,
                                              "not_served"));
    return json_object_get(rows, name);
}

static void add_tally(json_t *row, int64_t count, const standing *standing) {
    add_to(row, "calls", count);
    if (standing->reason) add_to(json_object_get(row, "not_served"), standing->reason, count);
    if (!standing->reason) add_to(row, "served", count);
    if (isnan(standing->before_us + standing->after_us)) return;
    add_to(row, "timed", count);
    put_real(row, "before_us", get_real(row, "before_us") + (double)count * standing->before_us);
    put_real(row, "after_us", get_real(row, "after_us") + (double)count * standing->after_us);
    put_real(row, "saved_us", get_real(row, "before_us") - get_real(row, "after_us"));
}

json_t *account_make(const profile *profile, database *db, const gpu_model *gpu,
                     const json_t *tuned, error *error) {
    json_auto_t *rows = json_object();
    for (int i = 0; i < profile->tallies.count; i++) {
        const tally *tally = &profile->tallies.items[i];
        standing standing;
        if (!stand(tally, db, gpu, tuned, &standing, error)) return NULL;
        add_tally(row_for(rows, tally), tally->count, &standing);
    }
    json_t *account =
        json_pack("{so so so s[]}", "gpu", *gpu->name ? json_text(gpu->name) : json_null(), "db",
                  json_text(db->path), "tuned", json_deep_copy(tuned), "operators");
    double saved_us = 0;
    FOR_MEMBERS(name, row, rows) {
        json_array_append(get_array(account, "operators"), row);
        saved_us += get_real(row, "saved_us");
    }
    put_real(account, "saved_us", saved_us);
    return account;
}

static figure in_milliseconds(const json_t *row, const char *key) {
    return figure_time(get_integer(row, "timed") ? get_real(row, key) / 1e3 : NAN);
}

static figure count_in(const json_t *row, const char *key) {
    return figure_count((double)get_integer(row, key));
}

void account_print(const json_t *account) {
    const json_t *rows = json_object_get(account, "operators");
    auto_table table = {.alignment = "lrrrrrr", .out = stderr};
    table_add(&table, "operator", "calls", "served", "timed", "before, ms", "after, ms",
              "saved, ms");
    FOR_ELEMENTS(row, rows)
        table_add(&table, get_text(row, "operator"), count_in(row, "calls").text,
                  count_in(row, "served").text, count_in(row, "timed").text,
                  in_milliseconds(row, "before_us").text, in_milliseconds(row, "after_us").text,
                  in_milliseconds(row, "saved_us").text);
    table_print(&table);
    FOR_ELEMENTS(row, rows)
        FOR_MEMBERS(reason, count, json_object_get(row, "not_served"))
            fprintf(stderr, "%s: %s not served: %s\n", get_text(row, "operator"),
                    figure_count((double)json_integer_value(count)).text, reason);
}

bool account_store(database *db, const json_t *account, error *error) {
    json_auto_t *kept = json_deep_copy(account);
    json_object_del(kept, "tuned");
    json_object_del(kept, "db");
    auto_free char *text = json_line(kept);
    return database_begin(db, error) &&
           database_end(
               db,
               database_run(
                   db, error,
                   "INSERT OR REPLACE INTO programs (command, gpu, account) VALUES (?, ?, ?)",
                   "sss", get_text(account, "name"), get_text(account, "gpu"), text),
               error);
}
