#include "tuner/search/family.h"

#include <math.h>

/* Efforts count partial points. They are not times, so that a seed fixes the outcome. */
enum {
    LIST_EFFORT = 200000,
    LIST_LIMIT = 50000,
    SAMPLE_SIZE = 2048,
    SAMPLE_TURNOVER = 32,
    DRAW_EFFORT = 5000,
    REPAIR_EFFORT = 400,
    NEIGHBOURS_PER_AXIS = 16,
    RANDOM_STARTS = 8,
    MOST_ADAPTATIONS = 4
};

#define CLEARLY_LOWER 0.95 /* of an estimate, which is too rough for less to overrule a winner */

void family_free(family_search *family) {
    point_set_free(&family->tried);
    free(family->times.items);
    free(family->sample.items);
}

bool family_has_tried(const family_search *family, const point *point) {
    return point_set_find(&family->tried, point) >= 0;
}

void family_record(family_search *family, const point *point, double time) {
    const int number = point_set_add(&family->tried, point);
    if (number == family->times.count) LIST_ADD(family->times, NAN);
    if (isnan(time)) return;
    family->reported += isnan(family->times.items[number]) != 0;
    family->times.items[number] = time;
    family->best = fmin(family->best, time);
}

static int by_time(const void *left, const void *right, void *times) {
    const int a = *(const int *)left, b = *(const int *)right;
    const double *time = times;
    return time[a] != time[b] ? (time[a] < time[b] ? -1 : 1) : b - a;
}

int *family_ranking(const family_search *family) {
    int *ranking = allocate((size_t)family->reported, sizeof *ranking), count = 0;
    for (int i = 0; i < family->times.count; i++)
        if (!isnan(family->times.items[i])) ranking[count++] = i;
    qsort_r(ranking, (size_t)count, sizeof *ranking, by_time, family->times.items);
    return ranking;
}

/* The share of the grid that a walk has passed. */
static double progress_of(const domain *domain, const walk *walk) {
    double share = 0;
    for (int i = domain->axis_count - 1; i >= 0; i--)
        share = (share + walk->point.at[i]) / domain->axes[i].count;
    return share;
}

/* Gives up after a tenth of its effort if that has covered less than a thousandth of the grid. */
static bool list_whole(family_search *family) {
    walk walk = {0};
    for (int tenth = 0; tenth < 10 && !walk.finished; tenth++) {
        int64_t effort = LIST_EFFORT / 10;
        while (family->sample.count < LIST_LIMIT && walk_next(family->domain, &walk, &effort))
            LIST_ADD(family->sample, walk.point);
        if (progress_of(family->domain, &walk) < 1e-3) break;
    }
    return walk.finished;
}

static bool is_small(family_search *family) {
    if (!family->listed) family->complete = list_whole(family);
    family->listed = true;
    return family->complete;
}

/* A small family's sample is all of it. */
static void take_sample(family_search *family) {
    if (is_small(family) || family->sampled) return;
    family->sampled = true;
    family->sample.count = 0;
    for (int64_t spent = 0, effort; family->sample.count < SAMPLE_SIZE && spent < LIST_EFFORT;
         spent += DRAW_EFFORT - effort) {
        point drawn;
        effort = DRAW_EFFORT;
        if (domain_draw(family->domain, family->rng, &effort, &drawn))
            LIST_ADD(family->sample, drawn);
    }
}

static void add_untried(const family_search *family, const point *point, point_set *pool) {
    if (!family_has_tried(family, point)) point_set_add(pool, point);
}

void family_add_sample(family_search *family, int count, point_set *pool) {
    take_sample(family);
    point *sample = family->sample.items;
    const int size = family->sample.count;
    for (int i = 0; i < size && count > 0; i++) {
        const int other = i + rng_below(family->rng, size - i);
        point chosen = sample[other], fresh;
        int64_t effort = REPAIR_EFFORT;
        sample[other] = sample[i];
        if (!family->complete && i < SAMPLE_TURNOVER &&
            domain_draw(family->domain, family->rng, &effort, &fresh))
            chosen = fresh;
        sample[i] = chosen;
        count -= !family_has_tried(family, &chosen);
        add_untried(family, &chosen, pool);
    }
}

void family_add_neighbours(family_search *family, const point *centre, point_set *pool) {
    const domain *domain = family->domain;
    for (int axis = 0; axis < domain->axis_count; axis++) {
        const int count = domain->axes[axis].count, span = min_int(count, NEIGHBOURS_PER_AXIS);
        const int first = max_int(0, min_int(centre->at[axis] - span / 2, count - span));
        for (int value = first; value < first + span; value++) {
            point moved = *centre;
            moved.at[axis] = (uint16_t)value;
            if (value != centre->at[axis] && domain_repair(domain, axis, REPAIR_EFFORT, &moved))
                add_untried(family, &moved, pool);
        }
    }
}

void family_adapt(const domain *domain, point *adapted) {
    family_search blank = {.domain = domain};
    bool moved = domain->estimate != NULL;
    for (int step = 0; moved && step < MOST_ADAPTATIONS; step++) {
        double lowest = CLEARLY_LOWER * domain->estimate(domain->context, adapted);
        point_set around = {0};
        family_add_neighbours(&blank, adapted, &around);
        moved = false;
        for (int i = 0; i < around.points.count; i++) {
            const double estimate = domain->estimate(domain->context, &around.points.items[i]);
            if (!(estimate < lowest)) continue;
            lowest = estimate;
            *adapted = around.points.items[i];
            moved = true;
        }
        point_set_free(&around);
    }
}

void family_add_mutations(family_search *family, const point *centre, int count, point_set *pool) {
    const domain *domain = family->domain;
    for (int i = 0; i < count && domain->axis_count > 0; i++) {
        point moved = *centre;
        for (int changes = 2 + rng_below(family->rng, 3); changes > 0; changes--) {
            const int axis = rng_below(family->rng, domain->axis_count);
            moved.at[axis] = (uint16_t)rng_below(family->rng, domain->axes[axis].count);
        }
        if (domain_repair(domain, -1, REPAIR_EFFORT, &moved)) add_untried(family, &moved, pool);
    }
}

bool family_pick_next(family_search *family, point *point) {
    for (int64_t effort = LIST_EFFORT; walk_next(family->domain, &family->walk, &effort);
         effort--) {
        *point = family->walk.point;
        if (!family_has_tried(family, point)) return true;
    }
    return false;
}

static bool pick_from(family_search *family, point_set *pool, point *point) {
    const int count = pool->points.count;
    if (count > 0) *point = pool->points.items[rng_below(family->rng, count)];
    point_set_free(pool);
    return count > 0;
}

bool family_pick_random(family_search *family, point *point) {
    if (!is_small(family) && domain_draw_uniform(family->domain, family->rng, LIST_EFFORT, point) &&
        !family_has_tried(family, point))
        return true;
    point_set pool = {0};
    family_add_sample(family, 1, &pool);
    return pick_from(family, &pool, point);
}

/* Best-first: climbs from the fastest point that still has an untried neighbour. */
bool family_pick_neighbour(family_search *family, point *point) {
    if (family->reported < RANDOM_STARTS) return false;
    auto_free int *ranking = family_ranking(family);
    point_set pool = {0};
    for (int i = 0; i < min_int(family->reported, 64) && pool.points.count == 0; i++)
        if (isfinite(family->times.items[ranking[i]]))
            family_add_neighbours(family, &family->tried.points.items[ranking[i]], &pool);
    return pick_from(family, &pool, point);
}
