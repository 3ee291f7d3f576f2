/* A family's candidates as the search sees them: a grid of points, some of which are valid. */
#pragma once

#include "tuner/base/memory.h"

enum { MAX_AXES = 31, MAX_AXIS_VALUES = 65535 };

/* Unused axes are 0, so points compare as bytes. */
typedef struct point {
    uint16_t family;
    uint16_t at[MAX_AXES]; /* a position in each axis's list of values */
} point;

typedef struct axis {
    int count;
    const double *numbers; /* NULL if the values have no order */
} axis;

typedef struct domain {
    int family, axis_count;
    axis axes[MAX_AXES];
    /* Whether the first `bound` axes can start a valid point, given that one fewer could. */
    bool (*allows)(void *context, const point *point, int bound);
    /* A guess at a valid point's cost, in any unit. May be NULL. */
    double (*estimate)(void *context, const point *point);
    void *context;
} domain;

typedef struct rng {
    uint64_t state;
} rng;

int rng_below(rng *rng, int bound);

/* Valid points in order. Start from zero. */
typedef struct walk {
    point point;
    int depth;
    bool started, finished;
} walk;

/* Each of these looks at no more than `effort` partial points, so that a vast space with few
 * valid points cannot stall its caller. */

/* Moves to the next valid point. False if the walk has finished or `*effort` has run out. */
bool walk_next(const domain *domain, walk *walk, int64_t *effort);

/* Draws an axis at a time and backs out of dead ends: quick, and even in each axis. */
bool domain_draw(const domain *domain, rng *rng, int64_t *effort, point *drawn);

/* Starts again at each dead end, so that all valid points are equally likely. */
bool domain_draw_uniform(const domain *domain, rng *rng, int64_t effort, point *drawn);

/* Moves `point` to a valid one close by, changing late axes rather than early ones and never the
 * axis `kept`, which may be -1. This is how a search steps along tightly coupled parameters. */
bool domain_repair(const domain *domain, int kept, int64_t effort, point *point);

bool domain_holds(const domain *domain, const point *point);

/* Knuth's estimate of the valid points, which works however rare they are: the mean, over random
 * descents, of the product of the choices met on the way. */
double domain_guess_count(const domain *domain, rng *rng, int descents);
