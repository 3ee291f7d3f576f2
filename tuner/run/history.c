#include "tuner/run/history.h"

#include "db/energies.h"
#include "db/trials.h"
#include "runtime/base/driver.h"
#include "tuner/space/config.h"

#include <math.h>
#include <string.h>

#define AS_FAST 1.01

energy_row history_energy(const job *job, const digest *fingerprint, double joules,
                          double interval_j) {
    const session *session = job->session;
    return (energy_row){fingerprint->hex, session->gpu.model.name,
                        conditions_text(session->settings.conditions), joules, interval_j};
}

/* ---- Resuming ---- */

/* A long history must not use up a short budget. Past half of it, only the contenders are taken. */
static bool has_time_for(const job *job, const trial_row *row) {
    return clock_now() < job->started + job->budget_s / 2 || job->session->settings.compare_only ||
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
static bool resume_trial(job *job, const trial_row *row) {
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
    energy_row energy = history_energy(job, &trial->fingerprint, NAN, NAN);
    const bool needs_energy = job->request->problem.for_energy && outcome == OUTCOME_OK;
    if (needs_energy && !energies_find(job->session->db, &energy, &job->failure)) return false;
    if (strcmp(trial->fingerprint.hex, row->fingerprint) != 0 ||
        (needs_energy && isnan(energy.joules)) ||
        deserves_another_try(job->session, (enum outcome)outcome, row->detail)) {
        free(trial->config);
        free(job->trials.items[--job->trials.count]);
        return true;
    }
    trial->resumed = trial->saved = true;
    trial->time_us = row->time_us;
    trial->energy_j = energy.joules;
    trial->rel_error = row->rel_error;
    job->resumed++;
    job->built++;
    job_finish_trial(job, trial, (enum outcome)outcome, row->detail);
    return true;
}

void history_resume(job *job) {
    const session *session = job->session;
    const bool wanted = session->settings.by_family || (job->searching && session->settings.resume);
    conditions conditions = session->settings.conditions;
    if (job_failed(job) || !wanted) return;
    /* A comparison times afresh, so trials of either timing can name its entrants. */
    if (session->settings.by_family &&
        !conditions_follow_trials(session->db, &session->gpu.model, job->key.text, &conditions,
                                  &job->failure))
        return;
    auto_cursor trials = trials_select(session->db, &session->gpu.model, job->key.text,
                                       conditions_text(conditions), &job->failure);
    for (trial_row row; trials_next(&trials, &row) && resume_trial(job, &row);) continue;
}

/* ---- Saving ---- */

static char *versions_of(const job *job) {
    int driver_version = 0;
    json_auto_t *versions =
        json_pack("{ss ss ss}", "tune", TUNE_VERSION, "nvrtc", job->session->compiler, "vendor",
                  get_text(job->prepared, "vendor_version"));
    if (driver.cuDriverGetVersion(&driver_version) == CUDA_SUCCESS)
        put_integer(versions, "driver", driver_version);
    return json_line(versions);
}

static bool add_run(const job *job, int64_t *id, error *error) {
    const session *session = job->session;
    const problem *problem = &job->request->problem;
    const problem_words variant = problem_text(problem, PROBLEM_VARIANT),
                        shape = problem_text(problem, PROBLEM_SHAPE);
    auto_free char *versions = versions_of(job);
    const run_row run = {.gpu = session->gpu.model,
                         .key = job->key.text,
                         .op = problem->name,
                         .variant = variant.text,
                         .shape =
                             problem->operation && !problem_is_ranged(problem) ? shape.text : "",
                         .problem = get_text(job->harness.body, "problem"),
                         .name = job->request->name,
                         .group = job->request->group,
                         .space = session->space->path,
                         .strategy = strategy_names[session->settings.strategy],
                         .cache = conditions_text(session->settings.conditions),
                         .versions = versions,
                         .seed = session->settings.seed};
    return runs_add(session->db, &run, id, error);
}

static bool needs_saving(const trial *trial) { return trial->stage == TRIAL_DONE && !trial->saved; }

static bool add_trial(const job *job, int64_t run, const trial *trial, error *error) {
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
    const energy_row energy = history_energy(job, &trial->fingerprint, trial->energy_j, NAN);
    return trials_add(job->session->db, run, &row, error) &&
           energies_store(job->session->db, &energy, error);
}

bool history_save_winner(job *job, const winner_row *winner, const char *rival, bool *stored,
                         error *error) {
    database *db = job->session->db;
    int64_t run = job->run;
    if (!database_begin(db, error)) return false;
    bool ok = run || add_run(job, &run, error);
    for (int i = 0; ok && i < job->trials.count; i++)
        ok =
            !needs_saving(job->trials.items[i]) || add_trial(job, run, job->trials.items[i], error);
    ok = ok && (!winner || winners_store(db, run, winner, rival, stored, error));
    if (!database_end(db, ok, error)) return false;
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
