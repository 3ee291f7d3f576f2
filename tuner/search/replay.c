#include "tuner/search/replay.h"

#include "runtime/base/words.h"
#include "tuner/base/csv.h"
#include "tuner/search/point_set.h"

#include <math.h>
#include <string.h>
#include <strings.h>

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

typedef struct layout {
    const char *path;
    const csv *table;
    int family_column, time_column; /* the parameters are the other columns before the time */
} layout;

static const char *family_of(const layout *layout, const csv_row *row) {
    return layout->family_column < 0 ? "" : csv_cell(row, layout->family_column);
}

static bool add_row(recording *recording, const layout *layout, const csv_row *row,
                    const point *point, error *error) {
    const char *cell = csv_cell(row, layout->time_column);
    double time = INFINITY;
    if (*cell && (!parse_real(cell, &time) || time <= 0))
        return refuse(error,
                      "%s:%d: column %d: a time must be a positive number, or empty for a "
                      "failure, not \"%s\"",
                      layout->path, row->line, layout->time_column + 1, cell);
    if (point_set_add(&recording->points, point) < recording->times.count)
        return refuse(error, "%s:%d: this candidate is listed twice", layout->path, row->line);
    LIST_ADD(recording->times, time);
    recording->best = fmin(recording->best, time);
    for (int bound = 0; bound <= recording->domains[point->family].axis_count; bound++) {
        const struct point prefix = prefix_of(point, bound);
        point_set_add(&recording->prefixes, &prefix);
    }
    return true;
}

/* The different values that a family's rows have in a column; with no family, all rows. */
static value_list distinct_values(const layout *layout, const char *family, int column) {
    value_list values = {0};
    for (int i = 1; i < layout->table->rows.count && values.count < MAX_AXIS_VALUES; i++) {
        const csv_row *row = &layout->table->rows.items[i];
        const char *value = family ? csv_cell(row, column) : family_of(layout, row);
        if ((!family || strcmp(family_of(layout, row), family) == 0) &&
            position_of(&values, value) == values.count)
            LIST_ADD(values, value);
    }
    return values;
}

static bool add_family(recording *recording, const layout *layout, const char *name, error *error) {
    domain *domain = &recording->domains[recording->family_count];
    *domain = (struct domain){
        .family = recording->family_count++, .allows = was_recorded, .context = recording};
    value_list values[MAX_AXES];
    int columns[MAX_AXES];
    bool ok = true;
    for (int column = 0; column < layout->time_column && ok; column++) {
        value_list found = distinct_values(layout, name, column);
        if (found.count > 1 && (domain->axis_count == MAX_AXES || found.count == MAX_AXIS_VALUES))
            ok = refuse(error, "%s: too many parameters or values", layout->path);
        if (!ok || found.count < 2) {
            free(found.items);
            continue;
        }
        domain->axes[domain->axis_count] = make_axis(&found);
        values[domain->axis_count] = found;
        columns[domain->axis_count++] = column;
    }
    const int axes = domain->axis_count;
    for (int i = 1; i < layout->table->rows.count && ok; i++) {
        const csv_row *row = &layout->table->rows.items[i];
        if (strcmp(family_of(layout, row), name) != 0) continue;
        point point = {.family = (uint16_t)domain->family};
        for (int axis = 0; axis < axes; axis++)
            point.at[axis] = (uint16_t)position_of(&values[axis], csv_cell(row, columns[axis]));
        ok = add_row(recording, layout, row, &point, error);
    }
    for (int axis = 0; axis < axes; axis++) free(values[axis].items);
    return ok;
}

static bool add_table(recording *recording, const char *path, const csv *table, error *error) {
    const csv_row *header = &table->rows.items[0];
    layout layout = {path, table, -1, -1};
    for (int i = 0; i < header->cells.count && layout.time_column < 0; i++) {
        const char *name = csv_cell(header, i);
        if (!strcasecmp(name, "family")) layout.family_column = i;
        if (!strcasecmp(name, "time_ms") || !strcasecmp(name, "time_us")) layout.time_column = i;
    }
    if (layout.time_column < 0)
        return refuse(error, "%s:%d: the header needs the parameters, then time_ms or time_us",
                      path, header->line);
    for (int i = 1; i < table->rows.count; i++)
        if (table->rows.items[i].cells.count > header->cells.count)
            return refuse(error, "%s:%d: more cells than the header has", path,
                          table->rows.items[i].line);
    auto_free value_list families = distinct_values(&layout, NULL, 0);
    bool ok = families.count <= MAX_RECORDED_FAMILIES ||
              refuse(error, "%s: more than %d families", path, MAX_RECORDED_FAMILIES);
    for (int i = 0; i < families.count && ok; i++)
        ok = add_family(recording, &layout, families.items[i], error);
    return ok && (isfinite(recording->best) || refuse(error, "%s: no candidate has a time", path));
}

recording *recording_read(const char *path, error *error) {
    recording *recording = allocate(1, sizeof *recording);
    recording->best = INFINITY;
    csv table;
    const bool ok = csv_read(path, &table, error) && add_table(recording, path, &table, error);
    csv_free(&table);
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
