#include "tuner/run/ranges.h"

size_span span_at(const problem *problem, int place) {
    return problem->operation ? problem->operation->fields[place].span : SPAN_FIXED;
}

int banded_place(const problem *problem) {
    for (int i = 0; i < problem->count; i++)
        if (span_at(problem, i) == SPAN_BANDED) return i;
    return -1;
}

/* A problem that allows an FFT or atomics is kept apart from one that does not, which would cost it
 * speed. */
problem_words kin_of(problem problem, int axis) {
    for (int i = 0; problem.operation && i < problem.count; i++) {
        field *field = &problem.fields[i];
        if (i == axis || span_at(&problem, i) == SPAN_FOLDED) field->low = field->high = 0;
        if (field->role == FIELD_CLASS && !field_is_switch(&problem.operation->fields[i]))
            field->low = field->high = FULL_ALIGNMENT;
    }
    return problem_text(&problem, PROBLEM_KEY);
}

void range_include(problem *all, const problem *one) {
    for (int i = 0; i < all->count; i++) {
        field *ours = &all->fields[i];
        const field *theirs = &one->fields[i];
        if (ours->role != FIELD_SIZE && ours->role != FIELD_CLASS) continue;
        if (theirs->low < ours->low) ours->low = theirs->low;
        if (theirs->high > ours->high) ours->high = theirs->high;
        if (ours->role == FIELD_CLASS) ours->high = ours->low;
    }
}

/* Strides that suited one size may not suit them all; without them the problem promises less. */
bool range_settle(problem *changed) {
    error unsuited;
    problem copy = *changed;
    if (problem_complete(&copy, &unsuited)) {
        *changed = copy;
        return true;
    }
    for (int i = 0; i < changed->count; i++)
        if (changed->fields[i].role == FIELD_ARGUMENT && changed->fields[i].type == FIELD_INTEGER)
            changed->fields[i].low = changed->fields[i].high = changed->operation->fields[i].low;
    return problem_complete(changed, &unsuited);
}

static int64_t power_of_two_from(int64_t value) {
    int64_t power = 1;
    while (power < value) power *= 2;
    return power;
}

void range_widen(problem *settled, int place) {
    for (int side = 0; side < 2; side++) {
        problem wider = *settled;
        field *size = &wider.fields[place];
        const int64_t high = power_of_two_from(size->high + size->high / 4);
        if (side == 0) size->low = power_of_two_from(size->low - size->low / 5 + 1) / 2;
        if (side == 1 && high <= 1 << 30) size->high = high;
        if (range_settle(&wider)) *settled = wider;
    }
}
