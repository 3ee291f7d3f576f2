#include "tuner/run/history.h"

#include "db/trials.h"
#include "runtime/lookup.h"
#include "tuner/base/files.h"
#include "tuner/space/config.h"

#include <math.h>
#include <string.h>

enum { HINTS = 8 };
#define AS_FAST 1.01

static const char *cache_name(const job *job) { return cache_names[job->session->settings.warm]; }

/* ---- Resuming ---- */

/* A long history must not use up a short budget. Past half of it, only the contenders are taken. */
static bool has_time_for(const job *job, const trial_row *row) {
    return clock_now() < job->started + job->session->settings.budget_s / 2 ||
           job->session->settings.compare_only ||
           row->time_us < (job->best ? AS_FAST * job->best->time_us : INFINITY);
}

/* A compile error may have been the machine's, and shows a broken template again at once. A
 * disturbed time is worth measuring again, but a comparison has no other, and times afresh. */
static bool deserves_another_try(const session *session, outcome outcome, const char *detail) {
    if (outcome == OUTCOME_TIMEOUT) return !strstr(detail, session->limits);
    return outcome == OUTCOME_COMPILE_ERROR ||
           (strcmp(detail, DISTURBED_DETAIL) == 0 && !session->settings.compare_only);
}

/* Only generating the candidate again shows whether its template and plan are still the same. */
static bool resume_trial(void *context, const trial_row *row) {
    job *job = context;
    point point;
    const int outcome = word_index(outcome_names, row->outcome);
    if (outcome < 0 || !has_time_for(job, row) ||
        !config_find(job->instance, row->config, &point) ||
        !domain_holds(&job->instance->domains[point.family], &point))
        return instance_ok(job->instance, &job->failure);
    trial *trial = job_add_trial(job, &point);
    if (!trial) return false;
    candidate_free(trial->candidate);
    trial->candidate = NULL;
    if (strcmp(trial->fingerprint.hex, row->fingerprint) != 0 ||
        deserves_another_try(job->session, (enum outcome)outcome, row->detail)) {
        free(trial->config);
        free(job->trials.items[--job->trials.count]);
        return true;
    }
    trial->resumed = trial->saved = true;
    trial->time_us = row->time_us;
    trial->rel_error = row->rel_error;
    job->resumed++;
    job->built++;
    job_finish_trial(job, trial, (enum outcome)outcome, row->detail);
    return true;
}

bool history_resume(job *job, error *error) {
    database *db = job->session->db;
    if (!database_ok(db,
                     trials_visit(db, &job->session->gpu.model, job->key, cache_name(job),
                                  resume_trial, job),
                     error))
        return false;
    if (job_failed(job)) *error = job->failure;
    return !job_failed(job);
}

/* ---- Priors ---- */

typedef struct prior {
    point point;
    double distance;
    int order;
} prior;

typedef struct priors {
    const instance *instance;
    LIST(prior) found;
} priors;

/* Another GPU counts as much as a size that differs twofold. */
static void consider(priors *priors, const char *gpu_name, const char *problem_text,
                     const char *config) {
    const instance *instance = priors->instance;
    problem other;
    point point;
    error unreadable;
    if (!problem_parse(&other, problem_text, &unreadable) ||
        strcmp(other.name, instance->problem.name) != 0 ||
        !config_approach(instance, config, &point) || instance->families[point.family].excluded)
        return;
    const double distance = problem_distance(&instance->problem, &other) +
                            !gpu_names_equal(gpu_name, instance->gpu->model.name);
    LIST_ADD(priors->found, (prior){point, distance, priors->found.count});
}

static bool consider_stored(void *priors, const winner_row *winner) {
    consider(priors, winner->gpu.name, winner->problem, winner->config);
    return true;
}

/* Frees the text, which is NULL if it could not be read. */
static bool consider_lines(priors *priors, char *text) {
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *gpu_name = strsep(&line, "\t"), *problem_text = strsep(&line, "\t");
        if (line && *gpu_name != '#') consider(priors, gpu_name, problem_text, line);
    }
    const bool ok = text;
    free(text);
    return ok;
}

bool history_write_prior(void *out, const winner_row *winner) {
    text_add(out, "%s\t%s\t%s\n", winner->gpu.name, winner->problem, winner->config);
    return true;
}

static int nearest_first(const void *left, const void *right) {
    const prior *a = left, *b = right;
    return a->distance != b->distance ? (a->distance < b->distance ? -1 : 1) : a->order - b->order;
}

bool history_add_hints(database *db, const char *more, const instance *instance, search *search,
                       error *error) {
    priors priors = {.instance = instance};
    const winner_filter filter = {.op = instance->problem.name};
    const bool ok =
        database_ok(db, winners_visit(db, &filter, consider_stored, &priors), error) &&
        (!more || consider_lines(&priors, duplicate_text(more))) &&
        consider_lines(&priors, file_read_text("builtin:db/priors.tsv", MAX_SOURCE_BYTES, error));
    if (priors.found.count > 1)
        qsort(priors.found.items, (size_t)priors.found.count, sizeof(prior), nearest_first);
    for (int i = 0; i < min_int(priors.found.count, HINTS); i++)
        search_hint(search, &priors.found.items[i].point);
    free(priors.found.items);
    return ok;
}

/* ---- Saving ---- */

static char *versions_of(const job *job) {
    int driver_version = 0;
    json_t *versions =
        json_pack("{ss ss ss}", "tune", TUNE_VERSION, "nvrtc", job->session->compiler, "vendor",
                  get_text(job->prepared, "vendor_version"));
    if (driver.cuDriverGetVersion(&driver_version) == CUDA_SUCCESS)
        put_integer(versions, "driver", driver_version);
    char *text = json_line(versions);
    json_decref(versions);
    return text;
}

static bool add_run(const job *job, int64_t *id) {
    const session *session = job->session;
    const problem *problem = &job->request->problem;
    char variant[PROBLEM_TEXT_SIZE], shape[PROBLEM_TEXT_SIZE] = "";
    problem_format(problem, PROBLEM_VARIANT, variant);
    if (problem->operation && !problem_is_ranged(problem))
        problem_format(problem, PROBLEM_SHAPE, shape);
    char *versions = versions_of(job);
    const run_row run = {.gpu = session->gpu.model,
                         .key = job->key,
                         .op = problem->name,
                         .variant = variant,
                         .shape = shape,
                         .problem = get_text(job->harness.body, "problem"),
                         .name = job->request->name,
                         .group = job->request->group,
                         .space = session->space->path,
                         .strategy = strategy_names[session->settings.strategy],
                         .cache = cache_name(job),
                         .versions = versions,
                         .seed = session->settings.seed};
    const bool ok = runs_add(session->db, &run, id);
    free(versions);
    return ok;
}

static bool needs_saving(const trial *trial) { return trial->stage == TRIAL_DONE && !trial->saved; }

static bool add_trial(const job *job, int64_t run, const trial *trial) {
    const trial_row row = {.family = job->instance->families[trial->point.family].name,
                           .config = trial->config,
                           .fingerprint = trial->fingerprint.hex,
                           .outcome = outcome_names[trial->outcome],
                           .detail = trial->detail,
                           .time_us = trial->time_us,
                           .rel_error = trial->rel_error,
                           .samples = trial->samples,
                           .registers = trial->resources.registers,
                           .spill_bytes = trial->resources.spill_bytes,
                           .shared_bytes = trial->resources.shared_bytes,
                           .search_s = trial->search_s,
                           .compile_s = trial->compile_s,
                           .verify_s = trial->verify_s,
                           .elapsed_s = trial->elapsed_s};
    return trials_add(job->session->db, run, &row);
}

bool history_save_winner(job *job, const winner_row *winner, const char *rival, bool *stored,
                         error *error) {
    database *db = job->session->db;
    int64_t run = job->run;
    if (!database_ok(db, database_begin(db), error)) return false;
    bool ok = run || add_run(job, &run);
    for (int i = 0; ok && i < job->trials.count; i++)
        ok = !needs_saving(job->trials.items[i]) || add_trial(job, run, job->trials.items[i]);
    ok = ok && (!winner || winners_store(db, run, winner, rival, stored));
    if (!database_ok(db, database_end(db, ok), error)) return false;
    job->run = run;
    for (int i = 0; i < job->trials.count; i++)
        if (needs_saving(job->trials.items[i])) job->trials.items[i]->saved = true;
    return true;
}

bool history_save_trials(job *job, error *error) {
    for (int i = job->trials.count - 1; i >= 0; i--)
        if (needs_saving(job->trials.items[i]))
            return history_save_winner(job, NULL, NULL, NULL, error);
    return true;
}
