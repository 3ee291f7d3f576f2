#include "tuner/search/domain.h"

enum { MOST_TRIES = 128 };

/* SplitMix64. */
int rng_below(rng *rng, int bound) {
    uint64_t bits = rng->state += 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return (int)(((bits ^ bits >> 31) >> 32) * (uint64_t)bound >> 32);
}

static bool allows(const domain *domain, const point *point, int bound) {
    return domain->allows(domain->context, point, bound);
}

/* Steps the last bound axis, unbinding those that have run out of values. */
static void advance(const domain *domain, walk *walk) {
    uint16_t *at = walk->point.at;
    while (walk->depth > 0 && ++at[walk->depth - 1] == domain->axes[walk->depth - 1].count)
        at[--walk->depth] = 0;
    walk->finished = walk->depth == 0;
}

bool walk_next(const domain *domain, walk *walk, int64_t *effort) {
    if (walk->started && !walk->finished) advance(domain, walk);
    walk->started = false;
    walk->point.family = (uint16_t)domain->family;
    for (; !walk->finished && *effort > 0; --*effort) {
        if (!allows(domain, &walk->point, walk->depth)) {
            advance(domain, walk);
        } else if (walk->depth < domain->axis_count) {
            walk->depth++;
        } else {
            return walk->started = true;
        }
    }
    return false;
}

typedef struct descent {
    const domain *domain;
    rng *rng; /* NULL to stay near the target */
    point target;
    int kept;
    int64_t effort;
    point *point;
} descent;

/* Writes the values in the order in which to try them, and returns their number: shuffled, or
 * outwards from the target. Of a long axis, only so many. */
static int order_values(const descent *descent, int depth, uint16_t order[MOST_TRIES]) {
    const int count = descent->domain->axes[depth].count, first = descent->target.at[depth];
    const int wanted = depth == descent->kept ? 1 : min_int(count, MOST_TRIES);
    for (int made = 0, step = 0; made < wanted; step++) {
        if (!descent->rng) {
            const int value = first + (step % 2 ? -(step + 1) / 2 : step / 2);
            if (value >= 0 && value < count) order[made++] = (uint16_t)value;
        } else if (count > MOST_TRIES) {
            order[made++] = (uint16_t)rng_below(descent->rng, count);
        } else {
            const int place = rng_below(descent->rng, made + 1);
            order[made] = place < made ? order[place] : 0;
            order[place] = (uint16_t)made++;
        }
    }
    return wanted;
}

static bool descend(descent *descent, int depth) {
    const domain *domain = descent->domain;
    if (--descent->effort < 0 || !allows(domain, descent->point, depth)) return false;
    if (depth == domain->axis_count) return true;
    uint16_t order[MOST_TRIES];
    for (int i = 0, count = order_values(descent, depth, order); i < count && descent->effort > 0;
         i++) {
        descent->point->at[depth] = order[i];
        if (descend(descent, depth + 1)) return true;
    }
    return false;
}

bool domain_draw(const domain *domain, rng *rng, int64_t *effort, point *drawn) {
    *drawn = (point){.family = (uint16_t)domain->family};
    descent descent = {domain, rng, *drawn, -1, *effort, drawn};
    const bool found = descend(&descent, 0);
    *effort = descent.effort;
    return found;
}

bool domain_repair(const domain *domain, int kept, int64_t effort, point *point) {
    descent descent = {domain, NULL, *point, kept, effort, point};
    return descend(&descent, 0);
}

bool domain_draw_uniform(const domain *domain, rng *rng, int64_t effort, point *drawn) {
    *drawn = (point){.family = (uint16_t)domain->family};
    for (int depth = 0; effort > 0; effort--) {
        if (!allows(domain, drawn, depth)) {
            depth = 0;
        } else if (depth == domain->axis_count) {
            return true;
        } else {
            drawn->at[depth] = (uint16_t)rng_below(rng, domain->axes[depth].count);
            depth++;
        }
    }
    return false;
}

bool domain_holds(const domain *domain, const point *point) {
    for (int bound = 0; bound <= domain->axis_count; bound++)
        if (!allows(domain, point, bound)) return false;
    return true;
}

double domain_guess_count(const domain *domain, rng *rng, int descents) {
    double total = 0;
    for (int descent = 0; descent < descents; descent++) {
        point point = {.family = (uint16_t)domain->family};
        double ways = allows(domain, &point, 0);
        for (int axis = 0; axis < domain->axis_count && ways > 0; axis++) {
            int allowed = 0, chosen = 0;
            for (int value = 0; value < domain->axes[axis].count; value++) {
                point.at[axis] = (uint16_t)value;
                if (allows(domain, &point, axis + 1) && rng_below(rng, ++allowed) == 0)
                    chosen = value;
            }
            point.at[axis] = (uint16_t)chosen;
            ways *= allowed;
        }
        total += ways;
    }
    return total / descents;
}
