#include "tuner/cli/headings.h"

#include <ctype.h>

enum { MAX_COLUMNS = 1024 };

static int own_meaning(const problem *problem, const char *heading) {
    const int exact = problem_place(problem, heading);
    if (exact >= 0) return exact;
    for (int i = 0; i < problem->count; i++)
        if (csv_heading_is(heading, problem->fields[i].name)) return i;
    if (csv_heading_is(heading, "name")) return NAME_COLUMN;
    return csv_heading_is(heading, "group") ? GROUP_COLUMN : OTHER_COLUMN;
}

static bool names_field(const void *problem, const char *heading) {
    return own_meaning(problem, heading) >= 0;
}

const csv_row *headings_find(const csv *table, const problem *problem) {
    return csv_header(table, names_field, problem);
}

static bool has_column_for(const csv_row *header, const char *name) {
    for (int i = 0; i < min_int(header->cells.count, MAX_COLUMNS); i++)
        if (csv_heading_is(csv_cell(header, i), name)) return true;
    return false;
}

/* Another tool's heading for a field counts only if the field has no column of its own. */
static int meaning_among(const csv_row *header, int column, const problem *problem) {
    const char *heading = csv_cell(header, column);
    const int own = csv_is_unnamed(heading) ? OTHER_COLUMN : own_meaning(problem, heading);
    for (int i = 0; own == OTHER_COLUMN && problem->operation && i < problem->count; i++) {
        const field_spec *spec = &problem->operation->fields[i];
        if (!spec->headings) continue;
        FOR_PIECES(other, spec->headings, " ")
            if (csv_heading_is(heading, other) && !has_column_for(header, spec->name)) return i;
    }
    return own;
}

/* Short names differ by a letter without being alike, as ms and m do. */
static bool check_spelling(const csv_row *header, int column, const problem *problem,
                           error *error) {
    char typed[NAME_SIZE];
    copy_text(typed, sizeof typed, csv_cell(header, column));
    for (char *each = typed; *each; each++) *each = (char)tolower((unsigned char)*each);
    spelling spelling = {.typed = typed};
    for (int i = 0; i < problem->count; i++) {
        const char *name = problem->fields[i].name;
        if (strlen(name) >= 3 && !has_column_for(header, name)) spelling_offer(&spelling, name);
    }
    if (!spelling.nearest || spelling.distance > (strlen(typed) >= 8 ? 2 : 1)) return true;
    error_set(error, TUNE_BAD_ARGUMENT, "column %d: %s has no field \"%s\"", column + 1,
              problem->name, csv_cell(header, column));
    spelling_advise(&spelling, "", error);
    return false;
}

bool headings_read(const csv_row *header, const problem *problem, int *meanings, error *error) {
    bool has_field = false;
    if (header->cells.count > MAX_COLUMNS)
        return refuse(error, "more than %d columns", MAX_COLUMNS);
    for (int i = 0; i < header->cells.count; i++) {
        meanings[i] = meaning_among(header, i, problem);
        has_field |= meanings[i] >= 0;
        if (meanings[i] == OTHER_COLUMN && !check_spelling(header, i, problem, error)) return false;
        for (int earlier = 0; earlier < i && meanings[i] != OTHER_COLUMN; earlier++)
            if (meanings[earlier] == meanings[i])
                return refuse(error, "column %d: %s comes twice", i + 1, csv_cell(header, i));
    }
    return has_field || refuse(error, "%s has no field \"%s\", and no other heading names one",
                               problem->name, csv_cell(header, 0));
}

static bool is_main_size(const field_spec *spec) { return spec->main && spec->role == FIELD_SIZE; }

/* How well the columns suit an operation. Those that hold all of its main sizes break a tie. */
static int fit_of(const csv *table, const problem *problem) {
    const csv_row *header = headings_find(table, problem);
    int known = 0, main_sizes = 0;
    for (int column = 0; column < header->cells.count; column++) {
        const int meaning = meaning_among(header, column, problem);
        known += meaning >= 0;
        main_sizes += meaning >= 0 && is_main_size(&problem->operation->fields[meaning]);
    }
    for (int i = 0; i < problem->count; i++)
        main_sizes -= is_main_size(&problem->operation->fields[i]);
    return 2 * known + (main_sizes >= 0);
}

/* Of several that have all their main sizes, the earliest wins, so a new operation takes no table
 * from an older one. */
const operation *headings_guess_operation(const char *path, error *error) {
    auto_csv table = {0};
    const operation *best = NULL;
    int most = 0;
    bool ok = csv_read(path, &table, error);
    for (int i = 0; ok && operations[i]; i++) {
        problem problem;
        ok = problem_start(&problem, operations[i]->name, error);
        const int fit = ok ? fit_of(&table, &problem) : 0;
        if (fit > most) best = operations[i];
        if (fit == most && fit % 2 == 0) best = NULL;
        most = max_int(most, fit);
    }
    if (ok && !best)
        error_set(error, TUNE_BAD_ARGUMENT,
                  "%s: the columns do not show which operation this is; name it, as in gemm", path);
    return best;
}
