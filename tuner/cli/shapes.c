#include "tuner/cli/shapes.h"

#include "tuner/base/numbers.h"
#include "tuner/base/warning.h"
#include "tuner/cli/headings.h"

typedef struct shapes {
    const char *path;
    const problem *base;
    const csv_row *header, *end;
    int *meanings;
    notation notation;
} shapes;

static int meaning_of(const shapes *shapes, int column) {
    return column < shapes->header->cells.count ? shapes->meanings[column] : OTHER_COLUMN;
}

/* A # after a value, or in a cell beyond the headings, starts a note. Returns the cells before it.
 */
static int cut_off_note(const shapes *shapes, const csv_row *row) {
    for (int i = 1; i < row->cells.count; i++) {
        const bool is_field = meaning_of(shapes, i) >= 0;
        char *cell = row->cells.items[i], *note = is_field ? strstr(cell, " #") : NULL;
        if (*cell == '#' && i >= shapes->header->cells.count) return i;
        if (!note) continue;
        while (note[-1] == ' ') note--;
        *note = '\0';
        return i + 1;
    }
    return row->cells.count;
}

static void survey_columns(shapes *shapes) {
    for (int column = 0; column < shapes->header->cells.count; column++) {
        const int meaning = shapes->meanings[column];
        const field_type type = meaning < 0 ? FIELD_WORD : shapes->base->fields[meaning].type;
        bool is_used = false;
        for (const csv_row *row = shapes->header + 1; row < shapes->end; row++) {
            if (row->is_note) continue;
            is_used |= *csv_cell(row, column) != '\0';
            if (type != FIELD_WORD)
                notation_observe(&shapes->notation, csv_cell(row, column), type == FIELD_INTEGER);
        }
        if (is_used && meaning == OTHER_COLUMN)
            csv_warn_of_column(shapes->path, shapes->header, column);
    }
}

static bool has_digits(const char *text, size_t least, size_t most) {
    const size_t count = strspn(text, "0123456789");
    return !text[count] && count >= least && count <= most;
}

/* Unquoted, 4,096 is two cells. A leading zero shows that, and so does a row that is too long. */
static bool check_thousands(const shapes *shapes, const csv_row *row, int cells, error *error) {
    const int columns = shapes->header->cells.count;
    const bool spills = cells > columns || (row->width > shapes->header->width &&
                                            shapes->meanings[columns - 1] == OTHER_COLUMN);
    for (int i = 1; shapes->notation.separator == ',' && i < cells; i++) {
        const char *before = csv_cell(row, i - 1), *cell = csv_cell(row, i);
        if (meaning_of(shapes, i - 1) < 0 || !has_digits(before, 1, 3) || *before == '0' ||
            !has_digits(cell, 3, 3) || (*cell != '0' && !spills))
            continue;
        return refuse(error, "column %d: %s,%s may be one number; write %s%s, or put it in quotes",
                      i, before, cell, before, cell);
    }
    return true;
}

static bool read_cell(const shapes *shapes, int column, const char *cell, request *request,
                      error *error) {
    const int meaning = meaning_of(shapes, column);
    if (column >= shapes->header->cells.count)
        return refuse(error, "\"%s\" is under no heading", cell);
    if (meaning >= 0)
        return problem_set_written(&request->problem, shapes->base->fields[meaning].name, cell,
                                   &shapes->notation, error);
    return meaning == OTHER_COLUMN ||
           copy_text(meaning == NAME_COLUMN ? request->name : request->group, sizeof request->name,
                     cell) ||
           refuse(error, "a label has at most %zu characters", sizeof request->name - 1);
}

/* With `uncommented`, the row is read without its leading #. */
static bool read_row(const shapes *shapes, const csv_row *row, bool uncommented, request *request,
                     error *error) {
    const int cells = cut_off_note(shapes, row);
    bool any_field = false;
    *request = (struct request){.problem = *shapes->base};
    if (!check_thousands(shapes, row, cells, error)) return false;
    for (int i = 0; i < cells; i++) {
        const char *cell = csv_cell(row, i);
        if (uncommented && i == 0) cell += strspn(cell, "# ");
        if (!*cell) continue;
        any_field |= meaning_of(shapes, i) >= 0;
        if (!read_cell(shapes, i, cell, request, error))
            return fail_in(error, "column %d: ", i + 1);
    }
    if (!any_field)
        return refuse(error, "the row gives no field of a problem; start a note with #");
    return csv_check_not_totals(row, error) && problem_complete(&request->problem, error);
}

/* A name such as "#1 qkv" looks like a row that was commented out. Indented, it is a name. */
static bool is_row_after_all(const shapes *shapes, const csv_row *row) {
    const bool labelled = shapes->meanings[0] < 0;
    request request;
    error reason;
    if (!read_row(shapes, row, !labelled, &request, &reason)) return false;
    if (labelled && row->is_indented) return true;
    warn("%s:%d: this row starts with #, so it is left out%s", shapes->path, row->line,
         labelled ? "; if the # is part of its name, put the name in quotes" : "");
    return false;
}

static void warn_of_numeric_group(const shapes *shapes, const request *request) {
    const field *groups = problem_field(&request->problem, "groups");
    int64_t number;
    if (groups && !groups->given && parse_whole(request->group, &number))
        warn("%s: the column \"group\" only labels rows; if its numbers are the layers' groups, "
             "name it \"groups\"",
             shapes->path);
}

bool shapes_read(const char *path, const problem *base, request_list *requests, error *error) {
    auto_csv table = {0};
    if (!csv_read(path, &table, error)) return false;
    const csv_row *header = headings_find(&table, base);
    auto_free int *meanings = allocate((size_t)header->cells.count, sizeof *meanings);
    shapes shapes = {path,     base,
                     header,   table.rows.items + table.rows.count,
                     meanings, {.separator = table.separator}};
    if (!headings_read(header, base, meanings, error))
        return fail_in(error, "%s:%d: ", path, header->line);
    survey_columns(&shapes);
    for (const csv_row *row = header + 1; row < shapes.end; row++) {
        request request;
        if (csv_repeats(row, header) || (row->is_note && !is_row_after_all(&shapes, row))) continue;
        if (!read_row(&shapes, row, false, &request, error))
            return fail_in(error, "%s:%d: ", path, row->line);
        warn_of_numeric_group(&shapes, &request);
        LIST_ADD(*requests, request);
    }
    return requests->count > 0 || refuse(error, "%s: there are no rows under the header", path);
}

bool shapes_keep(request_list *requests, const char *labels, error *error) {
    auto_free bool *wanted = allocate((size_t)requests->count, sizeof *wanted);
    FOR_PIECES(label, labels, ",") {
        bool found = false;
        for (int i = 0; i < requests->count; i++)
            if (!strcmp(requests->items[i].name, label) || !strcmp(requests->items[i].group, label))
                found = wanted[i] = true;
        if (!found) return refuse(error, "--only: no row has the name or group \"%s\"", label);
    }
    int kept = 0;
    for (int i = 0; i < requests->count; i++)
        if (wanted[i]) requests->items[kept++] = requests->items[i];
    requests->count = kept;
    return true;
}
