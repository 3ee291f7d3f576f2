#include "tuner/cli/shapes.h"

#include "tuner/base/csv.h"

#include <ctype.h>
#include <string.h>

enum { NAME_COLUMN = -1, GROUP_COLUMN = -2, UNKNOWN_COLUMN = -3, MAX_COLUMNS = 2 * MAX_FIELDS };

static int plain_letter(char letter) {
    return letter == '-' || letter == ' ' ? '_' : tolower((unsigned char)letter);
}

/* "--Align-A" and "align a" both mean align_a. */
static bool means(const char *heading, const char *name) {
    heading += strspn(heading, "-");
    while (*name && plain_letter(*heading) == plain_letter(*name)) heading++, name++;
    return !*heading && !*name;
}

/* A field's index, or one of the constants above. */
static int column_meaning(const problem *problem, const char *heading) {
    const field *exact = problem_field(problem, heading);
    if (exact) return (int)(exact - problem->fields);
    for (int i = 0; i < problem->count; i++)
        if (means(heading, problem->fields[i].name)) return i;
    return means(heading, "name")    ? NAME_COLUMN
           : means(heading, "group") ? GROUP_COLUMN
                                     : UNKNOWN_COLUMN;
}

/* The first row that names a field; a title or notes may stand above it. */
static int find_header(const csv *table, const problem *problem) {
    for (int i = 0; i < table->rows.count; i++)
        for (int column = 0; column < table->rows.items[i].cells.count; column++)
            if (column_meaning(problem, csv_cell(&table->rows.items[i], column)) >= 0) return i;
    return 0;
}

static bool read_header(const csv_row *header, const problem *problem, int *meanings,
                        error *error) {
    if (header->cells.count > MAX_COLUMNS)
        return refuse(error, "more than %d columns", MAX_COLUMNS);
    for (int i = 0; i < header->cells.count; i++) {
        const char *heading = csv_cell(header, i);
        meanings[i] = column_meaning(problem, heading);
        for (int earlier = 0; earlier < i && *heading; earlier++)
            if (meanings[earlier] == meanings[i])
                return refuse(error, "column %d: %s comes twice", i + 1, heading);
        if (meanings[i] != UNKNOWN_COLUMN || !*heading) continue;
        spelling spelling = {.typed = heading};
        spelling_offer(&spelling, "name");
        spelling_offer(&spelling, "group");
        for (int f = 0; f < problem->count; f++) spelling_offer(&spelling, problem->fields[f].name);
        error_set(error, TUNE_BAD_ARGUMENT, "column %d: %s has no field \"%s\"", i + 1,
                  problem->name, heading);
        spelling_advise(&spelling, "", error);
        return false;
    }
    return true;
}

/* Removes marks between groups of three digits, as in 4,096. Returns false if there are none, or
 * the text is anything else. */
static bool ungroup(const char *text, const char *mark, char plain[WORD_SIZE]) {
    size_t digits = strspn(text, "0123456789"), used = 0;
    if (digits < 1 || digits > 3 || *text == '0' || !text[digits] || strlen(text) >= WORD_SIZE)
        return false;
    for (;; text += strlen(mark), digits = 3) {
        if (strspn(text, "0123456789") != digits) return false;
        memcpy(plain + used, text, digits);
        used += digits;
        text += digits;
        if (strncmp(text, mark, strlen(mark)) != 0) break;
    }
    return copy_text(plain + used, WORD_SIZE - used, text) &&
           (!*text || (*text == '.' && *mark != '.'));
}

/* A size is whole, so 4,096 can only be thousands. But 1.000 and 1,000 are one in some places and
 * a thousand in others, and the separator says which. */
static bool plain_number(const field *field, const char *cell, char separator,
                         char plain[WORD_SIZE], error *error) {
    static const char *const marks[] = {",", " ", "'", "_", "\xc2\xa0", "\xe2\x80\xaf"};
    const bool decimal_comma = separator != ',';
    cell += *cell == '\'';
    if (field->type == FIELD_INTEGER) {
        const bool dotted = ungroup(cell, ".", plain);
        if ((dotted || (decimal_comma && ungroup(cell, ",", plain))) &&
            strlen(cell) == strlen(plain) + 1 && strcmp(plain + strlen(plain) - 3, "000") == 0)
            return refuse(error, "%s=%s could be %s or %.*s; write it without the mark",
                          field->name, cell, plain, (int)strlen(plain) - 3, plain);
        for (int i = 0; i < COUNT_OF(marks); i++)
            if ((dotted && decimal_comma) || ungroup(cell, marks[i], plain)) return true;
    }
    if (!copy_text(plain, WORD_SIZE, cell))
        return refuse(error, "the value of %s is too long", field->name);
    char *comma = strchr(plain, ',');
    if (comma && decimal_comma && field->type != FIELD_WORD) *comma = '.';
    return true;
}

static bool read_cell(request *request, int meaning, const char *cell, char separator,
                      error *error) {
    if (meaning == UNKNOWN_COLUMN) return refuse(error, "\"%s\" is under no heading", cell);
    if (meaning < 0)
        return copy_text(meaning == NAME_COLUMN ? request->name : request->group,
                         sizeof request->name, cell) ||
               refuse(error, "a label has at most %zu characters", sizeof request->name - 1);
    const field *field = &request->problem.fields[meaning];
    char plain[WORD_SIZE] = "";
    return (field->type == FIELD_WORD || plain_number(field, cell, separator, plain, error)) &&
           problem_set(&request->problem, field->name, field->type == FIELD_WORD ? cell : plain,
                       error);
}

static bool read_row(const csv *table, const csv_row *row, const int *meanings, int columns,
                     request *request, error *error) {
    bool any_field = false;
    for (int i = 0; i < row->cells.count; i++) {
        const int meaning = i < columns ? meanings[i] : UNKNOWN_COLUMN;
        if (!*csv_cell(row, i)) continue;
        any_field = any_field || meaning >= 0;
        if (!read_cell(request, meaning, csv_cell(row, i), table->separator, error))
            return fail_in(error, "column %d: ", i + 1);
    }
    const char *first = csv_cell(row, 0);
    if (means(first, "total") || means(first, "totals") || means(first, "sum"))
        return refuse(
            error, "\"%s\" looks like a row of totals; remove it, or give it another name", first);
    return (any_field ||
            refuse(error, "the row gives no field of a problem; start a note with #")) &&
           problem_complete(&request->problem, error);
}

static bool read_rows(const char *path, const csv *table, const problem *base,
                      request_list *requests, error *error) {
    const int first = find_header(table, base);
    const csv_row *header = &table->rows.items[first];
    int meanings[MAX_COLUMNS] = {0};
    if (!read_header(header, base, meanings, error))
        return fail_in(error, "%s:%d: ", path, header->line);
    for (int i = first + 1; i < table->rows.count; i++) {
        const csv_row *row = &table->rows.items[i];
        request request = {.problem = *base};
        if (!read_row(table, row, meanings, header->cells.count, &request, error))
            return fail_in(error, "%s:%d: ", path, row->line);
        LIST_ADD(*requests, request);
    }
    return requests->count > 0 || refuse(error, "%s: there are no rows under the header", path);
}

bool shapes_read(const char *path, const problem *base, request_list *requests, error *error) {
    csv table;
    const bool ok = csv_read(path, &table, error) && read_rows(path, &table, base, requests, error);
    csv_free(&table);
    return ok;
}

static bool is_main_size(const field_spec *spec) { return spec->main && spec->role == FIELD_SIZE; }

/* How well the columns suit an operation. Those that hold all of its main sizes break a tie. */
static int fit_of(const csv *table, const problem *problem) {
    const csv_row *header = &table->rows.items[find_header(table, problem)];
    int known = 0, main_sizes = 0;
    for (int column = 0; column < header->cells.count; column++) {
        const int meaning = column_meaning(problem, csv_cell(header, column));
        known += meaning >= 0;
        main_sizes += meaning >= 0 && is_main_size(&problem->operation->fields[meaning]);
    }
    for (int i = 0; i < problem->count; i++)
        main_sizes -= is_main_size(&problem->operation->fields[i]);
    return 2 * known + (main_sizes >= 0);
}

/* Of several that have all their main sizes, the earliest wins, so a new operation takes no table
 * from an older one. */
const operation *shapes_guess_operation(const char *path, error *error) {
    csv table;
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
    csv_free(&table);
    if (ok && !best)
        error_set(error, TUNE_BAD_ARGUMENT,
                  "%s: the columns do not show which operation this is; name it, as in gemm", path);
    return best;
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
