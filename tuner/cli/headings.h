/* What the columns of a table of shapes stand for. */
#pragma once

#include "runtime/problem.h"
#include "tuner/base/csv.h"

/* A column's meaning is a field's index, or one of these. */
enum { NAME_COLUMN = -1, GROUP_COLUMN = -2, OTHER_COLUMN = -3 };

const csv_row *headings_find(const csv *table, const problem *problem);

/* Fills in a meaning for each of the header's cells. Fails for one that is repeated, or that looks
 * like a misspelt field. */
bool headings_read(const csv_row *header, const problem *problem, int *meanings, error *error);

/* The built-in operation that has more of the table's columns than any other. */
const operation *headings_guess_operation(const char *path, error *error);
