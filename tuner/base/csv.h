/* Reads tables as programs, spreadsheets and people write them. */
#pragma once

#include "tuner/base/memory.h"

#include <stdio.h>

typedef struct csv_row {
    int line;
    int width;          /* its cells, counting the empty ones at the end */
    bool is_note;       /* it starts with #, */
    bool is_indented;   /* perhaps after blanks */
    LIST(char *) cells; /* unquoted and trimmed, without the empty ones at the end */
} csv_row;

typedef struct csv {
    char *storage;
    char separator;
    LIST(csv_row) rows; /* without blank rows, and the rules of a drawn table */
} csv;

/* The separator is a comma, a semicolon, a tab or a bar, whichever most lines use. Free the table
 * after a failure too. */
bool csv_read(const char *path, csv *table, error *error);
void csv_free(csv *table);
#define auto_csv AT_SCOPE_END(csv_free) csv

/* "" beyond the row's end. */
const char *csv_cell(const csv_row *row, int column);

/* Whether a heading stands for a name. Case, underscores and other punctuation do not count. */
bool csv_heading_is(const char *heading, const char *name);

/* The header is the first row with a heading that `is_known`, since a title may stand above it. It
 * may also be written as a note. Without one, this is the first row that is no note. */
typedef bool heading_test(const void *context, const char *heading);
const csv_row *csv_header(const csv *table, heading_test *is_known, const void *context);

/* Whether a row under the header only repeats it, as in files that were joined. */
bool csv_repeats(const csv_row *row, const csv_row *header);

/* Refuses a row whose first cell is a word such as "Total". */
bool csv_check_not_totals(const csv_row *row, error *error);

/* Whether the column has no name, or the one that pandas gives to an index. */
bool csv_is_unnamed(const char *heading);

/* Says on standard error that a column is not read. */
void csv_warn_of_column(const char *path, const csv_row *header, int column);

/* Quotes the cell if need be, and keeps a spreadsheet from running it as a formula. */
void csv_write_cell(FILE *out, const char *cell);
