#include "tuner/cli/choice.h"

#include "db/trials.h"
#include "runtime/winners/lookup.h"
#include "tuner/cli/commands.h"
#include "tuner/codegen/compiler.h"
#include "tuner/run/priors.h"
#include "tuner/space/config.h"

#include <math.h>
#include <string.h>

enum { PROPOSAL_ATTEMPTS = 100 };

typedef struct taking {
    choice *choice;
    error *error;
} taking;

static bool take_winner(void *context, const winner_row *winner) {
    const taking *taking = context;
    choice *choice = taking->choice;
    if (winner_is_whole(winner, taking->error) &&
        problem_parse(&choice->problem, winner->problem, taking->error))
        choice->candidate = candidate_of_winner(winner);
    choice->origin = "winner";
    choice->time_us = winner->time_us;
    return false;
}

static bool choose_stored(database *db, const gpu *gpu, choice *choice, error *error) {
    match match;
    if (!lookup(db, &gpu->model, &choice->problem, true, &match, error))
        return error->status == TUNE_MISS;
    const winner_filter filter = {.id = match.winner, .with_code = true};
    return match.info.match == TUNE_MATCH_NEAREST ||
           (database_ok(db, winners_visit(db, &filter, take_winner, &(taking){choice, error}),
                        error) &&
            choice->candidate);
}

static bool note_conditions(void *context, const winner_row *winner) {
    choice *choice = context;
    choice->roofline = winner->roofline;
    choice->warm = strcmp(winner->cache, cache_names[true]) == 0;
    return false;
}

static bool read_conditions(database *db, const gpu *gpu, choice *choice, error *error) {
    char key[PROBLEM_TEXT_SIZE];
    problem_format(&choice->problem, PROBLEM_KEY, key);
    const winner_filter filter = {.key = key, .gpu = &gpu->model};
    return database_ok(db, winners_visit(db, &filter, note_conditions, choice), error);
}

typedef struct leader {
    const instance *instance;
    point point;
    double time_us;
} leader;

static bool consider_trial(void *context, const trial_row *trial) {
    leader *leader = context;
    point point;
    if (trial->time_us < leader->time_us && config_find(leader->instance, trial->config, &point) &&
        domain_holds(&leader->instance->domains[point.family], &point)) {
        leader->point = point;
        leader->time_us = trial->time_us;
    }
    return true;
}

/* What a search would try first. */
static bool choose_default(database *db, leader *leader, error *error) {
    const instance *instance = leader->instance;
    search *search = search_create(instance->domains, instance->family_count, STRATEGY_MODEL, 0);
    const bool hinted = priors_hint(db, NULL, instance, search, error);
    proposal proposal = STILL_LOOKING;
    for (int i = 0; i < PROPOSAL_ATTEMPTS && proposal == STILL_LOOKING; i++)
        proposal = search_propose(search, &leader->point);
    search_free(search);
    if (!hinted) return false;
    if (proposal != PROPOSED) instance_explain_empty(instance, error);
    return instance_ok(instance, error) && proposal == PROPOSED;
}

static bool choose_generated(target *target, const gpu *gpu, const char *config, choice *choice,
                             error *error) {
    char key[PROBLEM_TEXT_SIZE];
    problem_format(&choice->problem, PROBLEM_KEY, key);
    instance *instance = instance_create(target->space, &choice->problem, gpu, error);
    leader leader = {.instance = instance, .time_us = INFINITY};
    const bool ok = instance && config_fix(instance, config, error) &&
                    database_ok(&target->db,
                                trials_visit(&target->db, &gpu->model, key,
                                             cache_names[choice->warm], consider_trial, &leader),
                                error) &&
                    (isfinite(leader.time_us) || choose_default(&target->db, &leader, error));
    if (isfinite(leader.time_us)) choice->origin = "trial", choice->time_us = leader.time_us;
    if (ok)
        choice->candidate = candidate_generate(&instance->families[leader.point.family],
                                               &leader.point, &(digest){0}, error);
    instance_free(instance);
    return choice->candidate;
}

bool build_candidate(const arguments *arguments, candidate *candidate, error *error) {
    double limit_s = USUAL_COMPILE_TIMEOUT_S;
    if (!flag_seconds(arguments, "compile-timeout", &limit_s, error) ||
        !compiler_supports(get_text(candidate->recipe, "arch"), error))
        return false;
    pool *pool = pool_create(1, limit_s);
    const bool ok = pool_build(pool, candidate, error);
    pool_free(pool);
    return ok;
}

bool choose_candidate(const arguments *arguments, target *target, const gpu *gpu,
                      const char *config, choice *choice, error *error) {
    *choice = (struct choice){
        .origin = "default", .problem = target->requests.items[0].problem, .time_us = NAN};
    return (config || choose_stored(&target->db, gpu, choice, error)) &&
           read_conditions(&target->db, gpu, choice, error) &&
           (choice->candidate || (choose_generated(target, gpu, config, choice, error) &&
                                  build_candidate(arguments, choice->candidate, error)));
}

const char *choice_title(const choice *choice) {
    return *choice->origin == 'w'   ? "The stored winner"
           : *choice->origin == 't' ? "The fastest such trial"
                                    : "An untuned candidate";
}
