#include "tuner/search/search.h"

#include "tuner/search/model.h"

#include <math.h>

const char *const strategy_names[] = {"model", "local", "random", "exhaustive", NULL};

enum { HINT_EFFORT = 20000 };

typedef struct arm {
    family_search family;
    model *model;
    int misses; /* proposals that found no valid point in time */
} arm;

typedef struct hint {
    point point;
    bool is_adapted; /* to the problem, before it is proposed */
} hint;

struct search {
    strategy strategy;
    rng rng;
    LIST(hint) hints;
    int next_hint, arm_count;
    arm *arms;
};

search *search_create(const domain *domains, int count, strategy strategy, uint64_t seed) {
    search *search = allocate(1, sizeof *search);
    search->strategy = strategy;
    search->rng.state = seed * 0xd1342543de82ef95ULL;
    search->arm_count = count;
    search->arms = allocate((size_t)count, sizeof *search->arms);
    for (int i = 0; i < count; i++) {
        arm *arm = &search->arms[i];
        arm->family = (family_search){.domain = &domains[i], .rng = &search->rng, .best = INFINITY};
        if (strategy == STRATEGY_MODEL) arm->model = model_create(&arm->family);
    }
    return search;
}

void search_free(search *search) {
    if (!search) return;
    for (int i = 0; i < search->arm_count; i++) {
        model_free(search->arms[i].model);
        family_free(&search->arms[i].family);
    }
    free(search->arms);
    free(search->hints.items);
    free(search);
}

static double estimate_of(const search *search, const point *point) {
    const domain *domain = search->arms[point->family].family.domain;
    return domain->estimate ? domain->estimate(domain->context, point) : NAN;
}

/* The first hint may be a winner of this very problem, so it comes unchanged before all others.
 * The second place is for the hint with the lowest estimate. */
void search_hint(search *search, const point *given) {
    point point = *given;
    if (!domain_repair(search->arms[point.family].family.domain, -1, HINT_EFFORT, &point)) return;
    if (search->hints.count == 0) {
        LIST_ADD(search->hints, (hint){point, false});
        LIST_ADD(search->hints, (hint){point, true});
    } else if (estimate_of(search, &point) < estimate_of(search, &search->hints.items[1].point)) {
        search->hints.items[1].point = point;
    }
    LIST_ADD(search->hints, (hint){point, true});
    LIST_ADD(search->hints, (hint){point, false});
}

void search_forget_hints(search *search) { search->hints.count = search->next_hint = 0; }

void search_report(search *search, const point *point, double time) {
    family_record(&search->arms[point->family].family, point, time);
}

/* A family's share of the trials. How far behind the leader it may be and still get its turn
 * shrinks as it is tried: a factor of two after 10 trials, and a tenth after 100. */
static double promise(const family_search *family, double leader) {
    if (!isfinite(leader)) return 1;
    const double behind = isfinite(family->best) ? log(family->best / leader) : 2;
    const double leeway = 0.05 + 6.0 / (family->reported + 1);
    return 0.02 + exp(-behind / leeway);
}

/* The family that is furthest behind its share, or NULL if all are exhausted. */
static arm *next_arm(search *search) {
    const bool guided = search->strategy == STRATEGY_MODEL || search->strategy == STRATEGY_LOCAL;
    double leader = INFINITY, lowest = INFINITY;
    for (int i = 0; i < search->arm_count; i++) leader = fmin(leader, search->arms[i].family.best);
    arm *chosen = NULL;
    for (int i = 0; i < search->arm_count; i++) {
        arm *arm = &search->arms[i];
        const double spent = arm->family.times.count + 1 + 8.0 * arm->misses * arm->misses;
        const double load = spent / (guided ? promise(&arm->family, leader) : 1);
        if (arm->family.walk.finished || load >= lowest) continue;
        lowest = load;
        chosen = arm;
    }
    return chosen;
}

/* Each strategy falls back on a plainer one, and the walk in order finds whatever is left. */
static bool pick(const search *search, arm *arm, point *point) {
    return (search->strategy == STRATEGY_MODEL && model_pick(arm->model, point)) ||
           (search->strategy == STRATEGY_LOCAL && family_pick_neighbour(&arm->family, point)) ||
           (search->strategy != STRATEGY_EXHAUSTIVE && family_pick_random(&arm->family, point)) ||
           family_pick_next(&arm->family, point);
}

static bool pick_hint(search *search, point *point) {
    while (search->next_hint < search->hints.count) {
        const hint *hint = &search->hints.items[search->next_hint++];
        const family_search *family = &search->arms[hint->point.family].family;
        *point = hint->point;
        if (hint->is_adapted) family_adapt(family->domain, point);
        if (!family_has_tried(family, point)) return true;
    }
    return false;
}

proposal search_propose(search *search, point *point) {
    for (bool found = pick_hint(search, point); !found;) {
        arm *arm = next_arm(search);
        if (!arm) return EXHAUSTED;
        found = pick(search, arm, point);
        if (!found && !arm->family.walk.finished) {
            arm->misses++;
            return STILL_LOOKING;
        }
    }
    family_record(&search->arms[point->family].family, point, NAN);
    return PROPOSED;
}
