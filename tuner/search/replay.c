#include "tuner/search/replay.h"

#include "runtime/base/words.h"
#include "tuner/search/point_set.h"
#include "tuner/search/recorded.h"

#include <math.h>
#include <string.h>

enum { MAX_RECORDED_FAMILIES = 64 };

struct recording {
    int family_count;
    domain domains[MAX_RECORDED_FAMILIES];
    point_set prefixes; /* every start of a recorded point */
    point_set points;
    LIST(double) times;
    double best;
};

typedef LIST(const char *) value_list;

/* Unbound axes are marked, so that prefixes of different lengths differ. */
static point prefix_of(const point *whole, int bound) {
    point prefix = *whole;
    for (int i = bound; i < MAX_AXES; i++) prefix.at[i] = MAX_AXIS_VALUES;
    return prefix;
}

static bool was_recorded(void *context, const point *whole, int bound) {
    const point prefix = prefix_of(whole, bound);
    return point_set_find(&((const recording *)context)->prefixes, &prefix) >= 0;
}

static int position_of(const value_list *values, const char *value) {
    int at = 0;
    while (at < values->count && strcmp(values->items[at], value) != 0) at++;
    return at;
}

static int by_number(const void *a, const void *b) {
    const double left = strtod(*(char *const *)a, NULL), right = strtod(*(char *const *)b, NULL);
    return (left > right) - (left < right);
}

static axis make_axis(value_list *values) {
    double *numbers = allocate((size_t)values->count, sizeof *numbers);
    for (int i = 0; i < values->count; i++) {
        if (parse_real(values->items[i], &numbers[i])) continue;
        free(numbers);
        return (axis){values->count, NULL};
    }
    if (values->count > 1) qsort(values->items, (size_t)values->count, sizeof(char *), by_number);
    for (int i = 0; i < values->count; i++) parse_real(values->items[i], &numbers[i]);
    return (axis){values->count, numbers};
}

static bool add_point(recording *recording, const point *point, double time) {
    if (point_set_add(&recording->points, point) < recording->times.count) return false;
    LIST_ADD(recording->times, time);
    recording->best = fmin(recording->best, time);
    for (int bound = 0; bound <= recording->domains[point->family].axis_count; bound++) {
        const struct point prefix = prefix_of(point, bound);
        point_set_add(&recording->prefixes, &prefix);
    }
    return true;
}

/* The different values that a family's rows have in a column; with no family, the families. */
static value_list distinct_values(const recorded *table, const char *family, int column) {
    value_list values = {0};
    for (int i = 0; i < table->rows.count && values.count < MAX_AXIS_VALUES; i++) {
        const recorded_row *each = &table->rows.items[i];
        const char *value = family ? csv_cell(each->row, column) : each->family;
        if ((!family || strcmp(each->family, family) == 0) &&
            position_of(&values, value) == values.count)
            LIST_ADD(values, value);
    }
    return values;
}

static bool add_family(recording *recording, const char *path, const recorded *table,
                       const char *name, error *error) {
    domain *domain = &recording->domains[recording->family_count];
    *domain = (struct domain){
        .family = recording->family_count++, .allows = was_recorded, .context = recording};
    value_list values[MAX_AXES] = {0};
    int columns[MAX_AXES] = {0};
    bool ok = true;
    for (int i = 0; i < table->parameters.count && ok; i++) {
        value_list found = distinct_values(table, name, table->parameters.items[i]);
        if (found.count > 1 && (domain->axis_count == MAX_AXES || found.count == MAX_AXIS_VALUES))
            ok = refuse(error, "%s: too many parameters or values", path);
        if (!ok || found.count < 2) {
            free(found.items);
            continue;
        }
        domain->axes[domain->axis_count] = make_axis(&found);
        values[domain->axis_count] = found;
        columns[domain->axis_count++] = table->parameters.items[i];
    }
    const int axes = domain->axis_count;
    for (int i = 0; i < table->rows.count && ok; i++) {
        const recorded_row *each = &table->rows.items[i];
        if (strcmp(each->family, name) != 0) continue;
        point point = {.family = (uint16_t)domain->family};
        for (int axis = 0; axis < axes; axis++)
            point.at[axis] =
                (uint16_t)position_of(&values[axis], csv_cell(each->row, columns[axis]));
        ok = add_point(recording, &point, each->time) ||
             refuse(
                 error,
                 "%s:%d: this candidate is listed twice; all parameters must come before the time",
                 path, each->row->line);
    }
    for (int axis = 0; axis < axes; axis++) free(values[axis].items);
    return ok;
}

static bool add_table(recording *recording, const char *path, const recorded *table, error *error) {
    auto_free value_list families = distinct_values(table, NULL, 0);
    if (families.count > MAX_RECORDED_FAMILIES)
        return refuse(error, "%s: more than %d families", path, MAX_RECORDED_FAMILIES);
    for (int i = 0; i < families.count; i++)
        if (!add_family(recording, path, table, families.items[i], error)) return false;
    return isfinite(recording->best) || refuse(error, "%s: no candidate has a time", path);
}

recording *recording_read(const char *path, error *error) {
    recording *recording = allocate(1, sizeof *recording);
    recording->best = INFINITY;
    recorded table;
    const bool ok = recorded_read(path, &table, error) && add_table(recording, path, &table, error);
    recorded_free(&table);
    if (ok) return recording;
    recording_free(recording);
    return NULL;
}

void recording_free(recording *recording) {
    for (int i = 0; i < recording->family_count; i++)
        for (int axis = 0; axis < recording->domains[i].axis_count; axis++)
            free((void *)recording->domains[i].axes[axis].numbers);
    point_set_free(&recording->prefixes);
    point_set_free(&recording->points);
    free(recording->times.items);
    free(recording);
}

int recording_size(const recording *recording) { return recording->times.count; }

double recording_replay(const recording *recording, strategy strategy, uint64_t seed, int trials,
                        int in_flight) {
    search *search = search_create(recording->domains, recording->family_count, strategy, seed);
    trials = min_int(trials, recording_size(recording));
    auto_free point *proposed = allocate((size_t)trials, sizeof *proposed);
    double best = INFINITY;
    for (int made = 0, reported = 0; reported < trials;) {
        if (made < trials && made - reported < in_flight) {
            made += search_propose(search, &proposed[made]) == PROPOSED;
            continue;
        }
        const point *point = &proposed[reported++];
        const double time = recording->times.items[point_set_find(&recording->points, point)];
        search_report(search, point, time);
        best = fmin(best, time);
    }
    search_free(search);
    return recording->best / best;
}
