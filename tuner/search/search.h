/* Proposes points and is told their times. It knows nothing of CUDA or of operations. Any number
 * of proposals may be pending, and the same seed and reports give the same proposals. */
#pragma once

#include "tuner/search/domain.h"

typedef enum strategy {
    STRATEGY_MODEL,
    STRATEGY_LOCAL,
    STRATEGY_RANDOM,
    STRATEGY_EXHAUSTIVE
} strategy;

/* In that order, ending with NULL. */
extern const char *const strategy_names[];

typedef struct search search;

/* The domains must outlive the search; domain i has `family` i. */
search *search_create(const domain *domains, int count, strategy strategy, uint64_t seed);
void search_free(search *search);

/* Asks for this point, or a valid one near it, to be proposed before any other: both as it is, and
 * as the family's estimate would change it. */
void search_hint(search *search, const point *point);
void search_forget_hints(search *search);

typedef enum proposal {
    PROPOSED,
    STILL_LOOKING, /* valid points are scarce: ask again */
    EXHAUSTED      /* every valid point has been proposed or reported */
} proposal;

/* Never proposes a point twice. */
proposal search_propose(search *search, point *point);

/* INFINITY means that it failed. The point need not have been proposed. */
void search_report(search *search, const point *point, double time);
