/* The sizes at which a ranged problem is timed and verified. Without ranges there is one point. */
#pragma once

#include "runtime/problem.h"

enum { MAX_TIMING_POINTS = 4, SEARCH_CHECK_POINTS = 3, FINAL_CHECK_POINTS = 12 };

/* Spread evenly in ratio from end to end. Returns their number. */
int timing_points(const problem *ranged, problem points[MAX_TIMING_POINTS]);

/* Point 0 is the largest and 1 the smallest. The rest are awkward sizes inside: odd ones, those
 * next to a power of two or to an end, and mixtures of different ranges' ends. */
problem check_point(const problem *ranged, int index);
