/* Reads tables as programs, spreadsheets and people write them. */
#pragma once

#include "tuner/base/memory.h"

#include <stdio.h>

typedef struct csv_row {
    int line;
    LIST(char *) cells; /* unquoted and trimmed, without the empty ones at the end */
} csv_row;

typedef struct csv {
    char *storage;
    char separator;
    LIST(csv_row) rows; /* without blank rows and # comments */
} csv;

/* The separator is a comma, a semicolon, a tab or a bar, whichever most lines use. Free the table
 * after a failure too. */
bool csv_read(const char *path, csv *table, error *error);
void csv_free(csv *table);

/* "" beyond the row's end. */
const char *csv_cell(const csv_row *row, int column);

/* Quotes the cell if need be, and keeps a spreadsheet from running it as a formula. */
void csv_write_cell(FILE *out, const char *cell);
