#include "tuner/run/tuning.h"

#include "tuner/run/final.h"
#include "tuner/run/history.h"
#include "tuner/run/idle.h"

#include <math.h>
#include <string.h>

/* Once there is a result, a launch may take this long plus so many times the best. Not on a shared
 * GPU, where another program can hold up a sound launch for longer. */
#define LEAST_LIMIT_S 0.3
#define LIMIT_IN_BESTS 20

/* Of the budget. cuDNN can take seconds to set up, and a winner of one trial is worth little. */
#define LEAST_SEARCH_SHARE 0.25

#define METERING_S 7.0 /* of a final round for energy */

/* A search that has no budget, or ends early, gets a final round in proportion to what it took. */
static double round_seconds(const job *job, double search_s) {
    const double least_s = fmin(0.1 * job->budget_s, 0.1);
    return session_interruption() ? 0 : fmin(fmax(0.06 * search_s, least_s), 1.5);
}

/* What the search must leave of the budget for the final round. Slow kernels need longer for their
 * fewest turns and for the strict checks, but a family that is still to come may be far faster. */
static double reserve_seconds(const job *job) {
    const settings *settings = &job->session->settings;
    const double launch_s = job->best && !job_awaits_family(job) ? 1e-6 * job->best->time_us : 0;
    const double wanted = round_seconds(job, job->budget_s) + 0.2 + 80 * launch_s +
                          (job->request->problem.for_energy ? METERING_S : 0);
    return settings->dry_run ? 0 : fmin(wanted, job->budget_s / 2);
}

/* When a job that has just been set up must be over. */
static double end_of(const job *job) {
    const double budget_s = job->budget_s;
    return fmax(job->started + budget_s,
                clock_now() + LEAST_SEARCH_SHARE * budget_s + reserve_seconds(job));
}

static bool run_trial(pump *pump, trial *trial, double deadline) {
    job *job = pump->job;
    const settings *settings = &job->session->settings;
    const bool prune =
        job->instance->families[trial->point.family].prune && !job->request->problem.for_energy;
    const double rival_us = prune && job->best ? job->best->time_us : NAN;
    const double longest_s =
        1e-6 * fmax(rival_us, prune && job->best ? job->best->longest_us : NAN);
    const double limit_s = job->disturbed ? INFINITY : LEAST_LIMIT_S + LIMIT_IN_BESTS * longest_s;
    pump->limit_s = fmin(settings->timeout_s, limit_s);
    auto_message reply = {0};
    if (!pump_ask_about(pump, "trial", trial->candidate, rival_us, deadline, &reply)) return false;
    job->launched = true;
    trial->time_us = get_real(reply.body, "time_us");
    trial->energy_j = get_real(reply.body, "energy_j");
    trial->longest_us = get_real(reply.body, "longest_us");
    trial->samples = (int)get_integer(reply.body, "samples");
    trial->rel_error = get_real(reply.body, "rel_error");
    trial->verify_s = fmax(get_real(reply.body, "verify_s"), 0);
    job_finish_trial(job, trial, (outcome)get_integer(reply.body, "outcome"),
                     get_text(reply.body, "detail"));
    if (trial->outcome == OUTCOME_OK) job->disturbed = strcmp(trial->detail, DISTURBED_DETAIL) == 0;
    return true;
}

/* A budget that runs out before any candidate has had its chance waits for one, if there is one.
 * Where problems share a budget, each waits for its favourites, at the cost of the last problems.
 */
static bool must_go_on(const job *job) {
    if (clock_now() < job->session->settings.deadline && job_awaits_favourite(job)) return true;
    const int *counts = job->counts;
    const int judged = counts[OUTCOME_OK] + counts[OUTCOME_LAUNCH_ERROR] + counts[OUTCOME_CRASH] +
                       counts[OUTCOME_TIMEOUT] + counts[OUTCOME_WRONG];
    return !job->best && judged == 0 && counts[OUTCOME_COMPILE_ERROR] < 4 && job->open.count > 0;
}

static void search_within_budget(pump *pump) {
    job *job = pump->job;
    const settings *settings = &job->session->settings;
    bool ok = settings->dry_run || job->instance->family_count == 0 || pump_prepare(pump);
    const double end = end_of(job);
    while (ok && (job->searching || job->open.count > 0) && !session_interruption()) {
        const bool obliged = must_go_on(job);
        if (!obliged && clock_now() > end - reserve_seconds(job)) break;
        trial *ready = job_next_ready(job);
        if (!ready) {
            ok = pump_turn(pump);
        } else if (settings->dry_run) {
            job_finish_trial(job, ready, OUTCOME_OK, "");
        } else {
            ok = run_trial(pump, ready, obliged ? INFINITY : end);
        }
    }
    job_stop_searching(job);
    job_check_template(job);
    idle_parameters_warn(job);
}

static void explain_no_result(job *job) {
    if (session_interruption()) {
        error_set(&job->failure, TUNE_MISS, "interrupted before there was a winner");
    } else if (job->trials.count == 0) {
        instance_explain_empty(job->instance, &job->failure);
    } else {
        error_set(&job->failure, TUNE_MISS, "no candidate passed");
        const problem *problem = &job->request->problem;
        if (job->counts[OUTCOME_WRONG] && problem->operation && problem_field(problem, "packed") &&
            !problem_is_for_packed(problem) &&
            strncmp(job->session->space->path, "builtin:", strlen("builtin:")) != 0)
            error_append(
                &job->failure,
                "; one check pads the matrices' rows, unless the family says `packed = true`");
    }
}

static void count_trials(const job *job, result *result) {
    for (int i = 0; i < OUTCOME_COUNT; i++) result->counts[i] = job->counts[i];
    result->resumed = job->resumed;
    for (int i = 0; i < job->trials.count; i++) {
        const trial *trial = job->trials.items[i];
        if (trial->stage != TRIAL_DONE || result->examples[trial->outcome]) continue;
        result->examples[trial->outcome] = formatted("%s: %s", trial->config, trial->detail);
        if (job->session->settings.dry_run && trial->outcome == OUTCOME_OK) {
            result->status = RESULT_COMPILED;
            result->config = duplicate_text(trial->config);
        }
    }
}

/* What was measured is saved however the job ends. */
static void conclude(pump *pump, result *result) {
    job *job = pump->job;
    const settings *settings = &job->session->settings;
    const double search_s = settings->compare_only ? INFINITY : clock_now() - job->started;
    if (!job_failed(job) && session_interruption() != STOP_NOW &&
        (job->best || settings->compare_only))
        final_round(pump, round_seconds(job, fmin(search_s, job->budget_s)), result);
    const bool measured = job->best || job->run || (job->prepared && !job_failed(job));
    error error;
    if (measured && !settings->compare_only && !history_save_trials(job, &error) &&
        !job_failed(job))
        job->failure = error;
    count_trials(job, result);
    if (result->status == RESULT_NONE && !job_failed(job)) explain_no_result(job);
    result->failure = job->failure;
    result->elapsed_s = clock_now() - job->started;
}

static bool ends_the_run(tune_status status) {
    return status == TUNE_BAD_ARGUMENT || status == TUNE_BAD_DATABASE || status == TUNE_NO_DRIVER ||
           status == TUNE_SYSTEM_ERROR;
}

/* `rest` is this request and those after it. They share what it leaves over or overruns. */
static double budget_of(const session *session, const request *rest, int count, double now) {
    double shares = 0;
    for (int i = 0; i < count; i++) shares += rest[i].share;
    const double deadline = session->settings.deadline;
    return deadline ? fmax((deadline - now) * rest->share / shares, LEAST_SHARE_S)
                    : session->settings.budget_s;
}

static bool is_out_of_time(const session *session) {
    const double deadline = session->settings.deadline;
    return session_interruption() || (deadline && clock_now() > deadline);
}

static job *start_job(session *session, const request *rest, int count) {
    if (count == 0 || is_out_of_time(session)) return NULL;
    job *job = job_create(session, rest);
    job->budget_s = budget_of(session, rest, count, job->started);
    history_resume(job);
    return job;
}

/* Fills the places up to `depth`, with jobs for the requests that `rest` starts with. */
static void start_ahead(pump *pump, int depth, const request *rest, int count) {
    for (int i = 0; i < depth && (i == 0 || pump->ahead[i - 1]); i++)
        if (!pump->ahead[i]) pump->ahead[i] = start_job(pump->job->session, rest + i, count - i);
}

static pump successor(const pump *last, const session *session) {
    pump next = {.job = last->ahead[0],
                 .limit_s = session->settings.timeout_s,
                 .view = last->view,
                 .context = last->context};
    memcpy(next.ahead, last->ahead + 1, sizeof next.ahead - sizeof(job *));
    return next;
}

bool tune_requests(session *session, const request *requests, int count, double started,
                   const audience *audience, error *error) {
    pump pump = {.ahead = {start_job(session, requests, count)},
                 .view = audience->view,
                 .context = audience->context};
    /* A share of a budget can be shorter than a compilation. */
    const int depth = session->settings.deadline ? MOST_JOBS_AHEAD : 0;
    bool ok = true;
    for (int i = 0; ok && pump.ahead[0] && (i == 0 || !is_out_of_time(session)); i++) {
        pump = successor(&pump, session);
        job *job = pump.job;
        job->started = i == 0 ? started : clock_now();
        job->budget_s = budget_of(session, requests + i, count - i, job->started);
        if (depth > 0 && i > 0 && !job_failed(job)) job_take_hints(job, &job->failure);
        start_ahead(&pump, depth, requests + i + 1, count - i - 1);
        if (!job_failed(job) && !session->settings.compare_only) search_within_budget(&pump);
        start_ahead(&pump, 1, requests + i + 1, count - i - 1);

        result result = {.request = job->request,
                         .conditions = session->settings.conditions,
                         .gpu = &session->gpu,
                         .status = RESULT_NONE,
                         .time_us = NAN,
                         .interval_us = NAN,
                         .energy_j = NAN,
                         .energy_interval_j = NAN,
                         .rel_error = NAN,
                         .vendor_us = NAN,
                         .vendor_interval_us = NAN,
                         .vendor_part_us = NAN,
                         .floor_us = NAN,
                         .stored_us = NAN};
        conclude(&pump, &result);
        ok = !ends_the_run(job->failure.status);
        if (ok || result.status == RESULT_OK) audience->hear(audience->context, &result);
        if (!ok) *error = job->failure;
        for (int each = 0; each < OUTCOME_COUNT; each++) free(result.examples[each]);
        json_decref(result.families);
        json_decref(result.cpu);
        json_decref(result.fastest);
        free(result.config);
        free(result.stored_config);
        job_free(job);
    }
    for (int i = 0; i < MOST_JOBS_AHEAD; i++) job_free(pump.ahead[i]);
    return ok;
}
