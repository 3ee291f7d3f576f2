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

static bool choose_stored(database *db, const gpu *gpu, choice *choice, error *error) {
    match match;
    auto_advisor advisor = {.db = db};
    if (!advisor_lookup(&advisor, &gpu->model, &choice->problem, &match, error))
        return error->status == TUNE_MISS;
    if (match.info.match == TUNE_MATCH_NEAREST) return true;
    auto_cursor found =
        winners_select(db, (winner_filter){.id = match.winner, .with_code = true}, error);
    winner_row winner;
    if (!winners_next(&found, &winner)) return found.ok;
    if (!winner_is_whole(&winner, error) || !problem_parse(&choice->problem, winner.problem, error))
        return false;
    choice->candidate = candidate_of_winner(&winner);
    choice->origin = "winner";
    choice->time_us = winner.time_us;
    return true;
}

static bool recall_conditions(database *db, const gpu *gpu, choice *choice, error *error) {
    const problem_words key = problem_text(&choice->problem, PROBLEM_KEY);
    auto_cursor found =
        winners_select(db, (winner_filter){.key = key.text, .gpu = &gpu->model}, error);
    winner_row winner;
    if (!winners_next(&found, &winner))
        return found.ok &&
               conditions_follow_trials(db, &gpu->model, key.text, &choice->conditions, error);
    choice->roofline = winner.roofline;
    choice->floor_us = winner.floor_us;
    choice->conditions = conditions_of_text(winner.cache);
    return true;
}

typedef struct leader {
    const instance *instance;
    point point;
    double time_us;
} leader;

static bool choose_trial(database *db, conditions conditions, leader *leader, error *error) {
    const instance *instance = leader->instance;
    const problem_words key = problem_text(&instance->problem, PROBLEM_KEY);
    auto_cursor trials =
        trials_select(db, &instance->gpu->model, key.text, conditions_text(conditions), error);
    point point;
    for (trial_row trial; trials_next(&trials, &trial);)
        if (trial.time_us < leader->time_us && config_find(instance, trial.config, &point) &&
            domain_holds(&instance->domains[point.family], &point))
            *leader = (struct leader){instance, point, trial.time_us};
    return trials.ok;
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
    instance *instance = instance_create(target->space, &choice->problem, gpu, error);
    leader leader = {.instance = instance, .time_us = INFINITY};
    const bool ok = instance && config_fix(instance, config, error) &&
                    choose_trial(&target->db, choice->conditions, &leader, error) &&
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
    *choice = (struct choice){.origin = "default",
                              .problem = target->requests.items[0].problem,
                              .time_us = NAN,
                              .floor_us = NAN};
    return (config || choose_stored(&target->db, gpu, choice, error)) &&
           recall_conditions(&target->db, gpu, choice, error) &&
           (choice->candidate || (choose_generated(target, gpu, config, choice, error) &&
                                  build_candidate(arguments, choice->candidate, error)));
}

const char *choice_title(const choice *choice) {
    return *choice->origin == 'w'   ? "The stored winner"
           : *choice->origin == 't' ? "The fastest such trial"
                                    : "An untuned candidate";
}
