/* Points, numbered in the order in which they were added. Start from zero. */
#pragma once

#include "tuner/search/domain.h"

typedef struct point_set {
    LIST(point) points;
    int *slots; /* a point's number plus one, or 0 */
    size_t slot_count;
} point_set;

/* The point's number, or -1. */
int point_set_find(const point_set *set, const point *point);

/* The point's number, whether it is new or not. */
int point_set_add(point_set *set, const point *point);

void point_set_free(point_set *set);
