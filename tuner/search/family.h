/* What the search knows about one family, and the ways of picking from it that need no model. */
#pragma once

#include "tuner/search/point_set.h"

typedef struct family_search {
    const domain *domain;
    rng *rng;
    point_set tried;
    LIST(double) times; /* by number in `tried`; NaN while pending, INFINITY for a failure */
    int reported;
    double best;
    LIST(point) sample; /* of valid points; all of them if `complete` */
    bool listed, complete, sampled;
    walk walk;
} family_search;

void family_free(family_search *family);
bool family_has_tried(const family_search *family, const point *point);
void family_record(family_search *family, const point *point, double time);

/* The numbers of the reported points, fastest first. The caller frees them. */
int *family_ranking(const family_search *family);

/* Adds up to `count` untried valid points, drawn at random, to `pool`. */
void family_add_sample(family_search *family, int count, point_set *pool);

/* Adds the untried valid points that one changed axis leads to from `centre`. */
void family_add_neighbours(family_search *family, const point *centre, point_set *pool);

/* Moves a valid point to the neighbour with the lowest estimate, for as long as that is clearly
 * lower. This fits another problem's winner to this one's sizes, and keeps what no estimate sees.
 */
void family_adapt(const domain *domain, point *adapted);

/* Adds the untried ones among `count` points that two or three changed axes lead to. */
void family_add_mutations(family_search *family, const point *centre, int count, point_set *pool);

/* Each finds an untried valid point, or gives up after a bounded effort. */
bool family_pick_next(family_search *family, point *point);
bool family_pick_random(family_search *family, point *point);
bool family_pick_neighbour(family_search *family, point *point);
