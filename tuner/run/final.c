#include "tuner/run/final.h"

#include "runtime/winners/lookup.h"
#include "tuner/measure/points.h"
#include "tuner/run/history.h"
#include "tuner/space/config.h"

#include <math.h>
#include <string.h>

#define WITHIN_REACH 1.08 /* of the search's best time */

enum { MOST_FROM_SEARCH = 6, MOST_FOR_ENERGY = 3 };

typedef struct finalist {
    trial *trial; /* NULL for a stored winner that this search has not met */
    const candidate *candidate;
    bool is_stored;
    double time_us, interval_us, rel_error;
    double cost; /* as in trial_cost */
    double energy_interval_j;
} finalist;

typedef struct final {
    pump *pump;
    job *job;
    candidate *stored;  /* or NULL */
    candidate *fastest; /* with energy as the objective, the winner for time; or NULL */
    json_t *fastest_figures;
    bool stored_failed;
    int count;
    finalist finalists[MAX_FINALISTS];
    json_t *vendor;
    double vendor_part_us;
    bool disturbed;
} final;

/* ---- Entering ---- */

/* A comparison takes whichever winner a program would get, which may be that of a range. */
static bool load_stored(final *final) {
    job *job = final->job;
    session *session = job->session;
    winner_filter filter = {.key = job->key.text, .gpu = &session->gpu.model, .with_code = true};
    if (session->settings.by_family) return true;
    if (session->settings.compare_only) {
        match match;
        if (!lookup(session->db, &session->gpu.model, &job->request->problem, &match,
                    &job->failure))
            return false;
        filter = (winner_filter){.id = match.winner, .with_code = true};
    }
    auto_cursor found = winners_select(session->db, filter, &job->failure);
    winner_row winner;
    if (winners_next(&found, &winner)) final->stored = candidate_of_winner(&winner);
    return found.ok;
}

static bool load_fastest(final *final) {
    job *job = final->job;
    problem for_time = job->request->problem;
    if (!for_time.for_energy) return true;
    for_time.for_energy = false;
    const problem_words key = problem_text(&for_time, PROBLEM_KEY);
    const winner_filter filter = {
        .key = key.text, .gpu = &job->session->gpu.model, .with_code = true};
    auto_cursor found = winners_select(job->session->db, filter, &job->failure);
    winner_row winner;
    if (winners_next(&found, &winner)) {
        final->fastest = candidate_of_winner(&winner);
        final->fastest_figures = json_pack("{sf}", "time_us", winner.time_us);
    }
    return found.ok;
}

static bool is_stored(const final *final, const trial *trial) {
    return final->stored && strcmp(final->stored->fingerprint.hex, trial->fingerprint.hex) == 0;
}

static int cheapest_first(const void *left, const void *right) {
    const double a = ((const finalist *)left)->cost, b = ((const finalist *)right)->cost;
    return (a > b) - (a < b);
}

static finalist finalist_of(const final *final, trial *trial) {
    return (finalist){.trial = trial,
                      .is_stored = is_stored(final, trial),
                      .time_us = trial->time_us,
                      .rel_error = trial->rel_error,
                      .cost = trial_cost(final->job, trial)};
}

static void enter_trials(final *final) {
    const job *job = final->job;
    auto_free LIST(finalist) able = {0};
    for (int i = 0; i < job->trials.count; i++) {
        trial *trial = job->trials.items[i];
        if (trial->stage == TRIAL_DONE && trial->outcome == OUTCOME_OK)
            LIST_ADD(able, finalist_of(final, trial));
    }
    if (able.count > 1) qsort(able.items, (size_t)able.count, sizeof(finalist), cheapest_first);
    const int most = job->request->problem.for_energy ? MOST_FOR_ENERGY : MOST_FROM_SEARCH;
    for (int i = 0; i < able.count; i++)
        if (able.items[i].is_stored ||
            (i < most && able.items[i].cost < WITHIN_REACH * able.items[0].cost))
            final->finalists[final->count++] = able.items[i];
}

static bool enter_family_bests(final *final) {
    job *job = final->job;
    for (int family = 0; family < job->instance->family_count; family++) {
        trial *best = NULL;
        for (int i = 0; i < job->trials.count; i++) {
            trial *each = job->trials.items[i];
            if (each->point.family == family && each->outcome == OUTCOME_OK &&
                (!best || trial_cost(job, each) < trial_cost(job, best)))
                best = each;
        }
        if (best) final->finalists[final->count++] = finalist_of(final, best);
    }
    return final->count > 0 ||
           fail(&job->failure, TUNE_MISS, "%s has no trials of %s from this space; tune it first",
                job->session->db->path, job->key.text);
}

/* A resumed trial has no code yet; the cache usually has it. */
static bool build_finalists(final *final) {
    job *job = final->job;
    for (int i = 0; i < final->count; i++) {
        trial *trial = final->finalists[i].trial;
        if (trial->candidate) continue;
        trial->candidate = candidate_generate(&job->instance->families[trial->point.family],
                                              &trial->point, &job->context, &job->failure);
        if (!trial->candidate) return false;
        trial->fingerprint = trial->candidate->fingerprint;
        pool_submit(job->session->pool, trial->candidate);
    }
    for (int i = 0; i < final->count; i++) {
        const candidate *candidate = final->finalists[i].candidate =
            final->finalists[i].trial->candidate;
        if (!pump_await_build(final->pump, candidate)) return false;
        if (candidate->state != BUILT) return fail(&job->failure, TUNE_MISS, "%s", candidate->log);
    }
    return true;
}

/* Asks the worker about a finalist, and strikes it off if it fails. */
static bool examine(final *final, finalist *finalist, const char *task, bool *passed) {
    auto_message reply = {0};
    if (!pump_ask_about(final->pump, task, finalist->candidate, NAN, INFINITY, &reply))
        return false;
    const outcome outcome = (enum outcome)get_integer(reply.body, "outcome");
    *passed = outcome == OUTCOME_OK;
    if (*passed) finalist->rel_error = get_real(reply.body, "rel_error");
    if (*passed && isnan(finalist->time_us)) finalist->time_us = get_real(reply.body, "time_us");
    if (!*passed && finalist->trial)
        job_disqualify(final->job, finalist->trial, outcome, get_text(reply.body, "detail"));
    if (!*passed && finalist->is_stored) final->stored_failed = true;
    if (!*passed && final->job->session->settings.compare_only)
        error_set(&final->job->failure, TUNE_MISS, "the stored winner failed: %s",
                  get_text(reply.body, "detail"));
    return true;
}

static bool enter(final *final) {
    final->count = 0;
    if (final->job->session->settings.by_family)
        return enter_family_bests(final) && build_finalists(final);
    enter_trials(final);
    if (!build_finalists(final)) return false;
    for (int i = 0; i < final->count; i++)
        if (final->finalists[i].is_stored) return true;
    if (!final->stored || final->stored_failed) return true;
    finalist *stored = &final->finalists[final->count];
    *stored =
        (finalist){.candidate = final->stored, .is_stored = true, .time_us = NAN, .rel_error = NAN};
    bool passed;

    if (!examine(final, stored, "trial", &passed)) return false;
    final->count += passed;
    return true;
}

/* ---- Racing ---- */

/* If the round breaks down, a finalist is flaky: the strict checks look for it. */
static bool find_culprit(final *final, const char *detail) {
    bool all_passed = true, passed;
    for (int i = 0; i < final->count; i++) {
        if (!examine(final, &final->finalists[i], "confirm", &passed)) return false;
        all_passed = all_passed && passed;
    }
    return !all_passed ||
           fail(&final->job->failure, TUNE_CUDA_ERROR, "the final round failed: %s", detail);
}

static void add_entry(message *request, const candidate *candidate, double time_us) {
    json_t *entry = json_object();
    json_array_append_new(get_array(request->body, "finalists"), entry);
    candidate_attach(candidate, request, entry);
    put_real(entry, "time_us", time_us);
}

/* The winner for time runs too, but only to be measured. */
static bool race(final *final, double seconds, bool *finished) {
    auto_message request = message_create(), reply = {0};
    put_real(request.body, "seconds", seconds);
    for (int i = 0; i < final->count; i++)
        add_entry(&request, final->finalists[i].candidate, final->finalists[i].time_us);
    if (final->fastest)
        add_entry(&request, final->fastest, get_real(final->fastest_figures, "time_us"));
    if (!pump_ask(final->pump, "round", &request, INFINITY, &reply)) return false;
    *finished = get_integer(reply.body, "outcome") == OUTCOME_OK;
    for (int i = 0; *finished && i < final->count; i++) {
        const json_t *timing = json_array_get(json_object_get(reply.body, "times"), (size_t)i);
        final->finalists[i].time_us = get_real(timing, "time_us");
        final->finalists[i].interval_us = get_real(timing, "interval_us");
        final->finalists[i].cost =
            get_real(timing, final->job->request->problem.for_energy ? "energy_j" : "time_us");
        final->finalists[i].energy_interval_j = get_real(timing, "energy_interval_j");
    }
    if (*finished && final->fastest)
        json_object_update(
            final->fastest_figures,
            json_array_get(json_object_get(reply.body, "times"), (size_t) final->count));
    qsort(final->finalists, (size_t) final->count, sizeof(finalist), cheapest_first);
    final->disturbed = get_flag(reply.body, "disturbed");
    json_decref(final->vendor);
    final->vendor = json_incref(json_object_get(reply.body, "vendor"));
    final->vendor_part_us = get_real(json_object_get(reply.body, "vendor_part"), "time_us");
    return *finished || find_culprit(final, get_text(reply.body, "detail"));
}

/* The best kernel of this search that passes the strict checks. If all fail, others enter. */
static const finalist *decide(final *final, double seconds) {
    const bool comparing = final->job->session->settings.compare_only;
    while (enter(final) && !job_failed(final->job) && (comparing || final->job->best)) {
        bool finished, passed;
        if (!race(final, seconds, &finished)) return NULL;
        for (int i = 0; finished && i < final->count; i++) {
            finalist *finalist = &final->finalists[i];
            if (comparing) return finalist;
            if (!finalist->trial) continue;
            if (!examine(final, finalist, "confirm", &passed)) return NULL;
            if (passed) return finalist;
        }
    }
    return NULL;
}

/* ---- Reporting ---- */

static bool add_floor(job *job, result *result) {
    problem points[MAX_TIMING_POINTS];
    const int count = timing_points(&job->request->problem, points);
    roofline *roof = &result->roofline;
    *roof = (roofline){1, 1, NAN, get_real(job->prepared, "bytes_per_second")};
    result->floor_us = 1;
    for (int i = 0; i < count; i++) {
        work work;
        if (!space_work(job->session->space, &points[i], &work, &job->failure)) return false;
        roof->peak_flops = gpu_peak(&job->session->gpu, work.unit);
        const double seconds = fmax(work.bytes / roof->peak_bytes, work.flops / roof->peak_flops);
        roof->flops *= pow(work.flops, 1.0 / count);
        roof->bytes *= pow(work.bytes, 1.0 / count);
        result->floor_us *=
            seconds > 0 ? pow(get_real(job->prepared, "launch_us") + 1e6 * seconds, 1.0 / count)
                        : NAN;
    }
    return true;
}

/* In the space's order. */
static void add_families(const final *final, result *result) {
    const instance *instance = final->job->instance;
    const op *op = instance->space->op;
    double time_us, share;
    result->families = json_array();
    for (int family = 0; family < instance->family_count; family++)
        for (const finalist *each = final->finalists; each < final->finalists + final->count;
             each++)
            if (each->trial->point.family == family)
                json_array_append_new(result->families,
                                      json_pack("{ss so so so}", "name",
                                                instance->families[family].name, "config",
                                                config_to_json(each->trial->config), "time_us",
                                                json_figure(each->time_us), "interval_us",
                                                json_figure(each->interval_us)));
    if (op && op->time_cpu_loop && !problem_is_ranged(&instance->problem) &&
        op->time_cpu_loop(&instance->problem, &time_us, &share))
        result->cpu = json_pack("{sf sf}", "time_us", time_us, "share_run", share);
}

static bool store(final *final, const finalist *winner, result *result) {
    job *job = final->job;
    /* A brief timing is no ground for replacing a winner. */
    const finalist *end = job->session->settings.conditions.timing == TIMING_BRIEF
                              ? final->finalists + final->count
                              : winner;
    for (const finalist *ahead = final->finalists; ahead < end; ahead++) {
        if (!ahead->is_stored || ahead == winner || final->stored_failed) continue;
        result->stored_config = duplicate_text(ahead->candidate->config);
        result->stored_us = ahead->time_us;
        return true;
    }
    const candidate *candidate = winner->candidate;
    auto_free char *recipe = json_line(candidate->recipe), *kernels = json_line(candidate->kernels);
    const winner_row row = {.config = candidate->config,
                            .fingerprint = candidate->fingerprint.hex,
                            .verified = result->status == RESULT_OK,
                            .time_us = result->time_us,
                            .vendor = result->vendor,
                            .vendor_us = result->vendor_us,
                            .floor_us = result->floor_us,
                            .rel_error = result->rel_error,
                            .disturbed = result->disturbed,
                            .roofline = result->roofline,
                            .kernels = kernels,
                            .ptx = candidate->ptx,
                            .plan = candidate->plan,
                            .recipe = recipe,
                            .source = candidate->source.code.data,
                            .cubin = candidate->cubin.data,
                            .cubin_bytes = candidate->cubin.length};
    return history_save_winner(job, &row, final->stored ? final->stored->fingerprint.hex : NULL,
                               &result->stored, &job->failure);
}

static void add_energies(const final *final, const finalist *winner, result *result) {
    result->energy_j = winner->cost;
    result->energy_interval_j = winner->energy_interval_j;
    result->fastest = json_incref(final->fastest_figures);
    if (final->fastest)
        json_object_set_new(result->fastest, "config", config_to_json(final->fastest->config));
}

/* These take the place of the search's single measurements. */
static bool store_energies(const final *final) {
    job *job = final->job;
    database *db = job->session->db;
    if (!database_begin(db, &job->failure)) return false;
    bool ok = true;
    for (const finalist *each = final->finalists; ok && each < final->finalists + final->count;
         each++) {
        const energy_row row =
            history_energy(job, &each->candidate->fingerprint, each->cost, each->energy_interval_j);
        ok = energies_store(db, &row, &job->failure);
    }
    if (ok && final->fastest) {
        const energy_row row = history_energy(
            job, &final->fastest->fingerprint, get_real(final->fastest_figures, "energy_j"),
            get_real(final->fastest_figures, "energy_interval_j"));
        ok = energies_store(db, &row, &job->failure);
    }
    return database_end(db, ok, &job->failure);
}

void final_round(pump *pump, double seconds, result *result) {
    job *job = pump->job;
    final final = {.pump = pump, .job = job};
    /* The limit that followed the best time does not suit the vendor, a stored winner, or the top
     * of a wide range, which may all be much slower and still right. */
    pump->limit_s = job->session->settings.timeout_s;
    const finalist *winner =
        load_stored(&final) && load_fastest(&final) ? decide(&final, seconds) : NULL;
    if (winner && add_floor(job, result)) {
        const bool verified = strcmp(get_text(job->instance->harness, "reference"), "none") != 0;
        result->status = verified ? RESULT_OK : RESULT_UNVERIFIED;
        result->config = duplicate_text(winner->candidate->config);
        result->time_us = winner->time_us;
        result->interval_us = winner->interval_us;
        result->rel_error = winner->rel_error;
        result->vendor_us = get_real(final.vendor, "time_us");
        result->vendor_part_us = final.vendor_part_us;
        result->vendor_interval_us = get_real(final.vendor, "interval_us");
        copy_text(result->vendor, sizeof result->vendor, get_text(final.vendor, "name"));
        copy_text(result->note, sizeof result->note, get_text(job->prepared, "note"));
        result->disturbed = final.disturbed;
        if (job->session->settings.by_family) add_families(&final, result);
        result->stored = job->session->settings.compare_only;
        if (job->request->problem.for_energy) add_energies(&final, winner, result);
        const bool saves = !result->stored;
        if (saves && store(&final, winner, result) && job->request->problem.for_energy &&
            history_save_trials(job, &job->failure))
            store_energies(&final);
    }
    json_decref(final.vendor);
    json_decref(final.fastest_figures);
    candidate_free(final.stored);
    candidate_free(final.fastest);
}
