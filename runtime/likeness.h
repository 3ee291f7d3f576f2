/* How problems compare: whether one's kernel serves another, and how near they are. */
#pragma once

#include "runtime/problem.h"

/* Whether a kernel verified for `tuned` is valid for all of `wanted`. */
bool problem_serves(const problem *tuned, const problem *wanted);

/* As much of a problem as says how near it is to another. */
typedef struct sketch {
    int count;
    struct sketched_field {
        uint32_t name, value; /* hashes; a size has no value, but the logarithms of its ends */
        float low, high;
    } fields[MAX_FIELDS];
} sketch;

sketch problem_sketch(const problem *problem);

/* How unlike two problems are: the sum over their sizes of the squared log2 ratio, plus a
 * penalty for each other key or class that differs. */
double sketch_distance(const sketch *a, const sketch *b);
double problem_distance(const problem *a, const problem *b);
