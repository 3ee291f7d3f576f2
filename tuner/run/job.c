#include "tuner/run/job.h"

#include "tuner/measure/points.h"
#include "tuner/run/priors.h"
#include "tuner/space/config.h"
#include "tuner/space/contents.h"
#include "tuner/vendor/library.h"

#include <math.h>
#include <string.h>

enum {
    READY_AHEAD = 4, /* more would be proposed on stale knowledge, to wait for the GPU */
    ERRORS_OF_A_BROKEN_TEMPLATE = 32
};
#define CONTENDER 1.15 /* a candidate this close to the best keeps its code for the final round */

#define MOST_PLAIN_FLOPS 2e11 /* the plain reference takes a tenth of a second for these */

/* ---- Creating ---- */

/* Such a library would take most of a short budget. */
static bool skips_vendor(const job *job) {
    const op *op = job->session->space->op;
    return job->request->for_pytorch && op && op->vendor && op->vendor->is_slow_to_plan;
}

static bool takes_plain_reference(const job *job) {
    const problem largest = check_point(&job->request->problem, 0);
    return job->session->settings.plain_reference ||
           (skips_vendor(job) && job->session->space->op->work(&largest).flops < MOST_PLAIN_FLOPS);
}

static bool generate_reference(job *job, error *error) {
    const instance *instance = job->instance;
    const char *kind = get_text(instance->harness, "reference");
    const family *family = &instance->reference;
    point point = {0};
    if (strcmp(kind, "missing") == 0 && !job->session->settings.dry_run)
        return refuse(
            error,
            "%s: the space needs the field \"reference\", unless libtune.tune_kernel gives it one",
            get_text(instance->harness, "place"));
    if (strcmp(kind, "config") == 0) {
        if (!config_find(instance, get_text(instance->harness, "config"), &point))
            return refuse(error,
                          "%s: the reference's config must give each parameter of a family one "
                          "of its values",
                          get_text(instance->harness, "place"));
        family = &instance->families[point.family];
    } else if (strcmp(kind, "kernel") != 0) {
        return true;
    } else if (!family->name) {
        return refuse(error, "%s: the reference does not apply",
                      get_text(instance->harness, "place"));
    }
    job->reference = candidate_generate(family, &point, &(digest){0}, error);
    if (job->reference) digest_add_text(&job->context, job->reference->fingerprint.hex);
    return job->reference;
}

static bool describe_harness(job *job, error *error) {
    const session *session = job->session;
    digest_add_text(&job->context, session->compiler);
    if (job->instance->harness) {
        if (!contents_gather(job->instance, &job->harness, error) ||
            !generate_reference(job, error))
            return false;
        auto_free char *declared = json_line(job->harness.body);
        digest_add_text(&job->context, declared);
        digest_add(&job->context, job->harness.attached.data, job->harness.attached.length);
    }
    put_text(job->harness.body, "problem", problem_text(&job->request->problem, PROBLEM_FULL).text);
    put_text(job->harness.body, "space", session->space->path);
    put_text(job->harness.body, "op", job->request->problem.name);
    put_flag(job->harness.body, "plain_reference", takes_plain_reference(job));
    put_flag(job->harness.body, "without_baseline", skips_vendor(job));
    put_flag(job->harness.body, "warm", session->settings.conditions.warm);
    put_flag(job->harness.body, "chained", session->settings.conditions.timing == TIMING_CHAINED);
    put_flag(job->harness.body, "brief", session->settings.conditions.timing == TIMING_BRIEF);
    put_integer(job->harness.body, "seed", session->settings.seed);
    if (job->reference) pool_submit(session->pool, job->reference);
    return true;
}

static bool set_up(job *job, error *error) {
    session *session = job->session;
    const settings *settings = &session->settings;
    instance *instance = job->instance =
        instance_create(session->space, &job->request->problem, &session->gpu, error);
    if (!instance || !config_fix(instance, settings->config, error) ||
        !describe_harness(job, error))
        return false;
    for (int i = 0; i < instance->family_count && !settings->priors; i++)
        instance->domains[i].estimate = NULL;
    job->search = search_create(instance->domains, instance->family_count, settings->strategy,
                                (uint64_t)settings->seed);
    job->searching = !settings->compare_only;
    return job_take_hints(job, error);
}

bool job_take_hints(job *job, error *error) {
    const session *session = job->session;
    const settings *settings = &session->settings;
    const bool guided =
        settings->strategy == STRATEGY_MODEL || settings->strategy == STRATEGY_LOCAL;
    if (!job->searching || !settings->priors || !guided) return true;
    return priors_hint(session->db, session->priors, job->instance, job->search, error);
}

job *job_create(session *session, const request *request) {
    job *job = allocate(1, sizeof *job);
    job->session = session;
    job->request = request;
    job->harness = message_create();
    job->started = clock_now();
    job->budget_s = session->settings.budget_s;
    job->key = problem_text(&request->problem, PROBLEM_KEY);
    error error;
    if (!set_up(job, &error)) job->failure = error;
    return job;
}

static void drop_candidate(job *job, trial *trial) {
    pool_cancel(job->session->pool, trial->candidate);
    candidate_free(trial->candidate);
    trial->candidate = NULL;
}

void job_free(job *job) {
    if (!job) return;
    for (int i = 0; i < job->trials.count; i++) {
        trial *trial = job->trials.items[i];
        drop_candidate(job, trial);
        free(trial->config);
        free(trial->detail);
        free(trial);
    }
    pool_cancel(job->session->pool, job->reference);
    candidate_free(job->reference);
    free(job->trials.items);
    free(job->open.items);
    json_decref(job->prepared);
    message_free(&job->harness);
    search_free(job->search);
    instance_free(job->instance);
    free(job);
}

/* ---- Outcomes ---- */

static void set_outcome(job *job, trial *trial, outcome outcome, const char *detail) {
    free(trial->detail);
    trial->detail = outcome == OUTCOME_TIMEOUT && !trial->resumed
                        ? formatted("%s %s", detail, job->session->limits)
                        : duplicate_text(detail);
    trial->outcome = outcome;
    trial->stage = TRIAL_DONE;
    trial->elapsed_s = clock_now() - job->started;
    if (!trial->resumed) job->counts[outcome]++;
}

static void close_trial(job *job, const trial *trial) {
    int kept = 0;
    for (int i = 0; i < job->open.count; i++)
        if (job->open.items[i] != trial) job->open.items[kept++] = job->open.items[i];
    job->open.count = kept;
}

void job_finish_trial(job *job, trial *trial, outcome outcome, const char *detail) {
    set_outcome(job, trial, outcome, detail);
    close_trial(job, trial);
    const double cost = trial_cost(job, trial);
    const bool timed = !isnan(cost);
    if (timed || outcome != OUTCOME_OK)
        search_report(job->search, &trial->point, timed ? cost : INFINITY);
    if (outcome == OUTCOME_OK && timed && (!job->best || cost < trial_cost(job, job->best)))
        job->best = trial;
    if (outcome != OUTCOME_OK || !timed || cost > CONTENDER * trial_cost(job, job->best))
        drop_candidate(job, trial);
}

void job_disqualify(job *job, trial *trial, outcome outcome, const char *detail) {
    if (!trial->resumed) job->counts[trial->outcome]--;
    trial->resumed = trial->saved = false;
    trial->time_us = trial->energy_j = NAN;
    set_outcome(job, trial, outcome, detail);
    job->best = NULL;
    for (int i = 0; i < job->trials.count; i++) {
        const struct trial *each = job->trials.items[i];
        if (each->stage == TRIAL_DONE && each->outcome == OUTCOME_OK &&
            (!job->best || trial_cost(job, each) < trial_cost(job, job->best)))
            job->best = each;
    }
}

void job_check_template(job *job) {
    for (int i = 0; i < job->trials.count && job->built == 0 && !job->best && !job_failed(job);
         i++) {
        const trial *trial = job->trials.items[i];
        if (trial->stage == TRIAL_DONE && trial->outcome == OUTCOME_COMPILE_ERROR)
            error_set(&job->failure, TUNE_BAD_ARGUMENT, "%s\n  No candidate compiles; this was %s.",
                      trial->detail, trial->config);
    }
}

/* ---- From the compiler to the GPU ---- */

static const trial *find_twin(const job *job, const trial *trial) {
    for (int i = 0; i < job->trials.count; i++) {
        const struct trial *other = job->trials.items[i];
        if (other != trial && !other->twin && strcmp(other->binary.hex, trial->binary.hex) == 0)
            return other;
    }
    return NULL;
}

typedef enum family_progress { FAMILY_TRIED, FAMILY_PASSED } family_progress;

static bool family_has(const job *job, const trial *trial, family_progress progress) {
    for (int i = 0; i < job->trials.count; i++) {
        const struct trial *other = job->trials.items[i];
        if (other->stage == TRIAL_DONE && other->point.family == trial->point.family &&
            (progress == FAMILY_TRIED || other->outcome == OUTCOME_OK))
            return true;
    }
    return false;
}

/* Slow code is pruned only once its family has a result, since it may still beat other families. */
static bool worth_running(const job *job, trial *trial, error *reason) {
    const family *family = &job->instance->families[trial->point.family];
    const resources *used = &trial->resources;
    if (!resources_fit(trial->candidate, &job->session->gpu, &trial->resources, reason))
        return false;
    if (!family->prune || !family_has(job, trial, FAMILY_PASSED)) return true;
    if (used->serialised) return refuse(reason, "the compiler serialised its wgmma instructions");
    return used->spill_bytes <= family->max_spill ||
           refuse(reason, "it spills %d bytes of registers", used->spill_bytes);
}

static void take_build(job *job, trial *trial) {
    const candidate *candidate = trial->candidate;
    error reason;
    trial->compile_s = candidate->compile_s;
    job->built += candidate->state == BUILT;
    if (candidate->state == BUILD_FAILED) {
        job_finish_trial(job, trial, candidate->timed_out ? OUTCOME_TIMEOUT : OUTCOME_COMPILE_ERROR,
                         candidate->log);
        if (job->counts[OUTCOME_COMPILE_ERROR] >= ERRORS_OF_A_BROKEN_TEMPLATE)
            job_check_template(job);
    } else if (!worth_running(job, trial, &reason)) {
        job_finish_trial(job, trial, OUTCOME_PRUNED, reason.message);
    } else {
        digest_add(&trial->binary, candidate->cubin.data, candidate->cubin.length);
        digest_add_text(&trial->binary, candidate->plan);
        trial->twin = find_twin(job, trial);
        trial->stage = trial->twin ? TRIAL_COPY : TRIAL_READY;
    }
}

static void take_twin_outcome(job *job, trial *trial) {
    auto_free char *detail = formatted("the same cubin and plan as %s", trial->twin->config);
    trial->time_us = trial->twin->time_us;
    trial->energy_j = trial->twin->energy_j;
    job_finish_trial(job, trial, OUTCOME_PRUNED, detail);
}

trial *job_add_trial(job *job, const point *point) {
    error error;
    candidate *candidate =
        candidate_generate(&job->instance->families[point->family], point, &job->context, &error);
    if (!candidate) {
        job->failure = error;
        return NULL;
    }
    trial *trial = allocate(1, sizeof *trial);
    *trial = (struct trial){.point = *point,
                            .config = duplicate_text(candidate->config),
                            .fingerprint = candidate->fingerprint,
                            .candidate = candidate,
                            .time_us = NAN,
                            .energy_j = NAN,
                            .longest_us = NAN,
                            .rel_error = NAN};
    LIST_ADD(job->trials, trial);
    return trial;
}

static void propose(job *job) {
    const double started = clock_now();
    point point;
    error reason;
    const proposal proposal = search_propose(job->search, &point);
    if (proposal == EXHAUSTED) job->searching = false;
    trial *trial = instance_ok(job->instance, &job->failure) && proposal == PROPOSED
                       ? job_add_trial(job, &point)
                       : NULL;
    if (!trial) return;
    trial->search_s = clock_now() - started;
    trial->is_favourite = job->proposed < FAVOURITES;
    if (++job->proposed == job->session->settings.max_trials) job->searching = false;
    LIST_ADD(job->open, trial);
    if (resources_fit(trial->candidate, &job->session->gpu, &trial->resources, &reason)) {
        pool_submit(job->session->pool, trial->candidate);
    } else {
        job_finish_trial(job, trial, OUTCOME_PRUNED, reason.message);
    }
}

bool job_feed(job *job, int most_proposed) {
    const session *session = job->session;
    int ready = 0;
    for (int i = 0; i < job->open.count && !job_failed(job);) {
        trial *trial = job->open.items[i];
        if (trial->stage == TRIAL_COMPILING && trial->candidate->state != BUILDING)
            take_build(job, trial);
        if (trial->stage == TRIAL_COPY && trial->twin->stage == TRIAL_DONE)
            take_twin_outcome(job, trial);
        ready += trial->stage == TRIAL_READY;
        i += trial->stage != TRIAL_DONE;
    }
    /* Until the GPU is ours there is nothing to learn from, so no reason to hold back. */
    const int ahead = job->prepared ? READY_AHEAD : max_int(READY_AHEAD, session->settings.jobs);
    if (job_failed(job) || !job->searching || ready >= ahead || job->proposed >= most_proposed ||
        !pool_has_room(session->pool))
        return false;
    propose(job);
    return true;
}

trial *job_next_ready(const job *job) {
    trial *oldest = NULL;
    for (int i = 0; i < job->open.count; i++) {
        trial *each = job->open.items[i];
        if (each->stage != TRIAL_READY) continue;
        if (each->is_favourite || !family_has(job, each, FAMILY_TRIED)) return each;
        oldest = oldest ? oldest : each;
    }
    return oldest;
}

bool job_awaits_favourite(const job *job) {
    return job->open.count > 0 && job->open.items[0]->is_favourite;
}

bool job_awaits_family(const job *job) {
    for (int i = 0; i < job->open.count; i++)
        if (!family_has(job, job->open.items[i], FAMILY_TRIED)) return true;
    return false;
}

void job_stop_searching(job *job) {
    job->searching = false;
    while (job->open.count > 0) drop_candidate(job, job->open.items[--job->open.count]);
}
