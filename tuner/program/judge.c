#include "tuner/program/judge.h"

#include "runtime/winners/lookup.h"
#include "tuner/measure/points.h"
#include "tuner/run/session.h"

#include <math.h>

/* A winner must save this share of PyTorch's time on the GPU, since less could be noise. */
#define LEAST_GAIN 0.01

/* Where the host sets a program's pace, a slower call is a loss however fast its kernel. So the GPU
 * must gain this many times what the host loses, beyond the host's noise. What the host gains
 * counts at the same rate, but only for a kernel that is no slower. */
#define HOST_WEIGHT 10
#define HOST_NOISE 0.05

enum { MOST_SEEN_SIZES = 6 };

bool judge_open(judge *judge, database *db, const gpu_model *gpu, int device, profile *profile,
                error *error) {
    *judge = (struct judge){db, gpu, profile, 0,
                            allocate(json_object_size(profile->pythons) + 1, sizeof(timer))};
    FOR_MEMBERS(version, python, profile->pythons) {
        bool is_needed = false;
        for (const tally *each = profile->tallies.items;
             each < profile->tallies.items + profile->tallies.count; each++)
            is_needed |= *each->problem && strcmp(get_text(each->call, "pytorch"), version) == 0;
        if (!is_needed) continue;
        judge->timers[judge->count] = (timer){.python = python, .db = db->path, .device = device};
        if (!timer_start(&judge->timers[judge->count++], error)) return false;
    }
    return true;
}

void judge_close(judge *judge) {
    for (int i = 0; i < judge->count; i++) timer_stop(&judge->timers[i]);
    free(judge->timers);
}

/* ---- One call ---- */

static bool is_faster(const verdict_row *row) {
    const double host_loss = fmax(row->tune_host_us - (1 + HOST_NOISE) * row->pytorch_host_us, 0),
                 host_gain = fmax((1 - HOST_NOISE) * row->pytorch_host_us - row->tune_host_us, 0);
    const double needed_us = LEAST_GAIN * row->pytorch_us + HOST_WEIGHT * host_loss;
    return row->pytorch_us - row->tune_us > fmax(needed_us - host_gain / HOST_WEIGHT, 0);
}

static bool store_verdict(judge *judge, const json_t *reply, error *error) {
    verdict_row row = verdict_of_call(reply, get_text(reply, "fingerprint"), judge->gpu);
    row.tune_us = get_real(reply, "tune_us");
    row.pytorch_us = get_real(reply, "pytorch_us");
    row.tune_host_us = get_real(reply, "tune_host_us");
    row.pytorch_host_us = get_real(reply, "pytorch_host_us");
    row.faster = get_flag(reply, "agrees") && is_faster(&row);
    return database_begin(judge->db, error) &&
           database_end(judge->db, verdicts_store(judge->db, &row, error), error);
}

/* With `sizes`, it times a call that is like the tally's. */
static bool time_call(judge *judge, tally *tally, json_t *sizes, error *error) {
    timer *timer = judge->timers;
    const char *version = get_text(tally->call, "pytorch");
    while (timer < judge->timers + judge->count &&
           strcmp(get_text(timer->python, "pytorch"), version) != 0)
        timer++;
    if (timer == judge->timers + judge->count) return true;
    json_auto_t *reply = timer_ask(timer, tally->call, sizes, error);
    if (!reply) return false;
    const char *failure = get_text(reply, "failure"), *winner = get_text(reply, "fingerprint");
    if (*failure && !get_flag(reply, "out_of_memory")) {
        fprintf(stderr, "tune: could not time %s for %s: %s\n", get_text(tally->call, "operator"),
                tally->problem, failure);
        timer_stop(timer); /* the failure may have ended its context */
        if (!timer_start(timer, error)) return false;
    }
    if (!sizes) {
        tally->is_too_large = get_flag(reply, "out_of_memory");
        tally->pytorch_us = get_real(reply, "pytorch_us");
        tally->tune_us = get_real(reply, "tune_us");
        tally->disagrees = *winner && !get_flag(reply, "agrees");
        copy_text(tally->timed_winner, WORD_SIZE, winner);
    }
    return !*winner || store_verdict(judge, reply, error);
}

/* ---- All of them ---- */

bool judge_survey(judge *judge, double deadline, error *error) {
    const profile *profile = judge->profile;
    for (int i = 0, timed = 0; i < profile->tallies.count && !session_interruption(); i++) {
        tally *tally = &profile->tallies.items[i];
        if (!tally->call || !*tally->problem || (timed++ > 0 && clock_now() > deadline)) continue;
        if (!time_call(judge, tally, NULL, error)) return false;
    }
    for (int i = 0; i < judge->count; i++) {
        timer_rest(&judge->timers[i]);
        judge->timers[i].has_current_winners = false;
    }
    return true;
}

/* A narrower winner, such as that of one size, may take the calls at a range's end. The range then
 * needs its verdict at the nearest size that reaches it. `inward` is 1 or -1. */
static bool move_inward(judge *judge, const match *range, const problem *tuned, problem *end,
                        int inward, error *error) {
    const field *longest = tuned->fields;
    for (const field *each = tuned->fields; each < tuned->fields + tuned->count; each++)
        if (each->high - each->low > longest->high - longest->low) longest = each;
    field *size = &end->fields[longest - tuned->fields];
    for (int64_t step = 1;
         size->low + inward * step >= longest->low && size->low + inward * step <= longest->high;
         step *= 2) {
        match taker;
        if (!lookup(judge->db, judge->gpu, end, &taker, error)) return error->status == TUNE_MISS;
        if (taker.width >= range->width) break;
        size->low = size->high += inward * step;
    }
    return true;
}

static bool time_range(judge *judge, tally *like, const match *range, error *error) {
    problem tuned, points[MAX_TIMING_POINTS];
    if (!problem_parse(&tuned, range->info.problem, error)) return false;
    if (!problem_is_ranged(&tuned)) return true;
    const int count = timing_points(&tuned, points);
    if (!move_inward(judge, range, &tuned, &points[0], 1, error) ||
        !move_inward(judge, range, &tuned, &points[count - 1], -1, error))
        return false;
    for (int i = 0; i < count; i++) {
        json_auto_t *sizes = json_object();
        for (const field *each = tuned.fields; each < tuned.fields + tuned.count; each++)
            if (each->low != each->high)
                put_integer(sizes, each->name, problem_integer(&points[i], each->name));
        for (const derived_size *each = tuned.operation->derived; each && each->name; each++)
            put_integer(sizes, each->name, problem_size(&points[i], each->name));
        if (!time_call(judge, like, sizes, error)) return false;
    }
    return true;
}

/* Returns how often the winner has come up before, for calls of this form. */
static int64_t meet(json_t *met, const tally *tally, const match *match) {
    auto_free char *name =
        formatted("%s %s %s", match->fingerprint, get_text(tally->call, "pytorch"),
                  get_text(tally->call, "form"));
    const int64_t times = get_integer(met, name);
    put_integer(met, name, times + 1);
    return times;
}

static bool rule(judge *judge, const tally *tally, const match *match, ruling *ruling,
                 error *error) {
    const verdict_row asked = verdict_of_call(tally->call, match->fingerprint, judge->gpu);
    return verdicts_rule(judge->db, &asked, ruling, error);
}

/* The winner that takes the tally's calls. */
static bool judge_own(judge *judge, json_t *met, tally *tally, const match *match, error *error) {
    const int64_t times = meet(met, tally, match);
    ruling ruling;
    if ((times == 0 && !time_range(judge, tally, match, error)) ||
        !rule(judge, tally, match, &ruling, error))
        return false;
    const bool is_due = strcmp(tally->timed_winner, match->fingerprint) != 0 &&
                        (times < MOST_SEEN_SIZES || ruling == NOT_TIMED);
    return !is_due || time_call(judge, tally, NULL, error);
}

/* A wider winner takes none of them, but it will take those of the sizes around. */
static bool judge_wider(judge *judge, json_t *met, tally *tally, const match *match, error *error) {
    ruling ruling;
    if (!rule(judge, tally, match, &ruling, error)) return false;
    return ruling != NOT_TIMED || meet(met, tally, match) > 0 ||
           time_range(judge, tally, match, error);
}

bool judge_winners(judge *judge, error *error) {
    json_auto_t *met = json_object();
    const profile *profile = judge->profile;
    for (int i = 0; i < profile->tallies.count && session_interruption() != STOP_NOW; i++) {
        tally *tally = &profile->tallies.items[i];
        problem wanted;
        match match;
        if (!tally->call || tally->is_too_large || !tally_problem(tally, &wanted)) continue;
        bool found = lookup(judge->db, judge->gpu, &wanted, &match, error);
        if (found && !judge_own(judge, met, tally, &match, error)) return false;
        while (found && (found = lookup_wider(judge->db, judge->gpu, &wanted, &match, error)))
            if (!judge_wider(judge, met, tally, &match, error)) return false;
        if (error->status != TUNE_MISS) return false;
    }
    return true;
}

verdict_row verdict_of_call(const json_t *call, const char *fingerprint, const gpu_model *gpu) {
    return (verdict_row){.fingerprint = fingerprint,
                         .gpu = gpu->name,
                         .pytorch = get_text(call, "pytorch"),
                         .form = get_text(call, "form"),
                         .problem = get_text(call, "key"),
                         .volume = strtod(get_text(call, "volume"), NULL)};
}
