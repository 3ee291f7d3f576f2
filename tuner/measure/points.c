#include "tuner/measure/points.h"

#include <math.h>

static int64_t clamped(const field *field, int64_t value) {
    return value < field->low ? field->low : value > field->high ? field->high : value;
}

static int64_t along(const field *field, double share) {
    const double low = (double)field->low, high = (double)field->high;
    const double value = low > 0 ? low * pow(high / low, share) : low + share * (high - low);
    return share >= 1 ? field->high : clamped(field, llround(value));
}

int timing_points(const problem *ranged, problem points[MAX_TIMING_POINTS]) {
    const int count = problem_is_ranged(ranged) ? MAX_TIMING_POINTS : 1;
    for (int i = 0; i < count; i++) {
        points[i] = *ranged;
        for (int f = 0; f < ranged->count; f++)
            points[i].fields[f].low = points[i].fields[f].high =
                along(&ranged->fields[f], (double)i / (MAX_TIMING_POINTS - 1));
    }
    return count;
}

static int64_t power_of_two_below(int64_t value) {
    return value < 1 ? 0 : 1LL << (63 - __builtin_clzll((uint64_t)value));
}

static int64_t awkward(const field *field, int kind) {
    switch (kind) {
    case 0: return field->high;
    case 1: return field->low;
    case 2: return (field->low + (field->high - field->low) / 5 * 3) | 1;
    case 3: return field->high - 1;
    case 4: return field->low + 1;
    case 5: return power_of_two_below(field->high - 1) + 1;
    case 6: return power_of_two_below(field->high - 1) - 1;
    case 7: return power_of_two_below(along(field, 0.6));
    case 8: return power_of_two_below(along(field, 0.7)) + 1;
    default: return along(field, (kind - 8) / 4.5) | (kind % 2);
    }
}

problem check_point(const problem *ranged, int index) {
    problem point = *ranged;
    for (int f = 0, ranges = 0; f < ranged->count; f++) {
        const field *field = &ranged->fields[f];
        if (field->low == field->high) continue;
        const int kind =
            index < SEARCH_CHECK_POINTS ? index : (index + 5 * ranges) % FINAL_CHECK_POINTS;
        point.fields[f].low = point.fields[f].high = clamped(field, awkward(field, kind));
        ranges++;
    }
    return point;
}
