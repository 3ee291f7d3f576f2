/* Folding problems that differ only in size into ranges, which one kernel serves. */
#pragma once

#include "runtime/problem.h"

/* One kernel does not suit all sizes, so a range is cut at 64, 1,024, 16,384 and so on. */
enum { FIRST_BAND = 64, BAND_RATIO = 16 };

/* Of the field at this place. A user's own kernel has none that folds. */
size_span span_at(const problem *problem, int place);

/* The place of the size that is cut into bands, or -1. */
int banded_place(const problem *problem);

/* Equal for problems that one kernel could serve, given ranges for the sizes that fold and for that
 * at the place `axis`, which may be -1. */
problem_words kin_of(problem problem, int axis);

/* Makes `all` the narrowest problem that also serves `one`, which is of its kin. */
void range_include(problem *all, const problem *one);

/* Completes a problem whose sizes have changed. False if it is not valid. */
bool range_settle(problem *changed);

/* Sizes that were not seen will come too, so a size goes on to powers of two, where it can. */
void range_widen(problem *settled, int place);
