#include "tuner/search/recorded.h"

#include "tuner/base/numbers.h"
#include "tuner/base/warning.h"

#include <math.h>

typedef struct layout {
    const char *path;
    const csv_row *header, *end;
    int family_column, time_column;
    notation notation;
} layout;

static bool names_time(const void *unused, const char *heading) {
    (void)unused;
    return csv_heading_is(heading, "time_ms") || csv_heading_is(heading, "time_us");
}

static bool has_cells(const layout *layout, int column) {
    for (const csv_row *row = layout->header + 1; row < layout->end; row++)
        if (!row->is_note && *csv_cell(row, column)) return true;
    return false;
}

/* What follows the time is other measurements, unless the time comes first. */
static bool read_header(layout *layout, recorded *recorded, error *error) {
    const csv_row *header = layout->header;
    for (int i = 0; i < header->cells.count; i++) {
        const char *heading = csv_cell(header, i);
        if (layout->time_column > 0 || csv_is_unnamed(heading)) {
            if (has_cells(layout, i)) csv_warn_of_column(layout->path, header, i);
        } else if (names_time(NULL, heading)) {
            layout->time_column = i;
        } else if (csv_heading_is(heading, "family")) {
            layout->family_column = i;
        } else {
            LIST_ADD(recorded->parameters, i);
        }
    }
    return layout->time_column >= 0 ||
           refuse(error, "%s:%d: the header needs the parameters, then time_ms or time_us",
                  layout->path, header->line);
}

static bool read_time(const layout *layout, const csv_row *row, double *time, error *error) {
    const char *cell = csv_cell(row, layout->time_column);
    char plain[WORD_SIZE];
    *time = INFINITY;
    if (!*cell) return true;
    if (!number_plain(&layout->notation, "time", cell, false, plain, error)) return false;
    return (parse_real(plain, time) && *time > 0) ||
           refuse(error, "a time must be a positive number, or empty for a failure, not \"%s\"",
                  cell);
}

/* A value that is no number stays as it is. No rewriting makes a number longer. */
static void make_plain(const layout *layout, char *cell) {
    char plain[WORD_SIZE];
    double number;
    error unclear;
    if (number_plain(&layout->notation, "", cell, true, plain, &unclear) &&
        parse_real(plain, &number))
        copy_text(cell, strlen(cell) + 1, plain);
}

/* "sum" may be the value of a parameter, but not of one that starts as a number. */
static bool starts_with_numbers(const layout *layout) {
    const csv_row *row = layout->header + 1;
    while (row->is_note) row++;
    return parse_real(csv_cell(row, 0), &(double){0});
}

static bool add_row(const layout *layout, const csv_row *row, recorded *recorded, error *error) {
    const int columns = layout->header->cells.count;
    recorded_row added = {row,
                          layout->family_column < 0 ? "" : csv_cell(row, layout->family_column), 0};
    if (row->cells.count > columns && *csv_cell(row, columns) != '#')
        return refuse(error, "more cells than the header has");
    if (starts_with_numbers(layout) && !csv_check_not_totals(row, error)) return false;
    if (!read_time(layout, row, &added.time, error))
        return fail_in(error, "column %d: ", layout->time_column + 1);
    for (int i = 0; i < row->cells.count; i++)
        if (!parse_real(row->cells.items[i], &(double){0})) make_plain(layout, row->cells.items[i]);
    LIST_ADD(recorded->rows, added);
    return true;
}

static void warn_if_a_candidate(const layout *layout, const csv_row *note) {
    double time;
    error reason;
    if (read_time(layout, note, &time, &reason) && isfinite(time))
        warn("%s:%d: this row starts with #, so it is left out", layout->path, note->line);
}

bool recorded_read(const char *path, recorded *recorded, error *error) {
    *recorded = (struct recorded){0};
    const csv *table = &recorded->table;
    if (!csv_read(path, &recorded->table, error)) return false;
    layout layout = {.path = path,
                     .header = csv_header(table, names_time, NULL),
                     .end = table->rows.items + table->rows.count,
                     .family_column = -1,
                     .time_column = -1,
                     .notation.separator = table->separator};
    if (!read_header(&layout, recorded, error)) return false;
    for (const csv_row *row = layout.header + 1; row < layout.end; row++)
        if (!row->is_note)
            notation_observe(&layout.notation, csv_cell(row, layout.time_column), false);
    for (const csv_row *row = layout.header + 1; row < layout.end; row++) {
        if (row->is_note) warn_if_a_candidate(&layout, row);
        if (row->is_note || csv_repeats(row, layout.header)) continue;
        if (!add_row(&layout, row, recorded, error))
            return fail_in(error, "%s:%d: ", path, row->line);
    }
    return true;
}

void recorded_free(recorded *recorded) {
    csv_free(&recorded->table);
    free(recorded->parameters.items);
    free(recorded->rows.items);
}
