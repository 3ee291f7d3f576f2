/* Numbers and tables for people to read. */
#pragma once

#include "tuner/base/memory.h"

#include <stdio.h>

typedef struct figure {
    char text[40];
} figure;

/* Each gives "-" for NaN. */
figure figure_time(double microseconds); /* four digits or so, without a unit */
figure figure_ratio(double ratio);       /* 1.23x */
figure figure_count(double count);       /* 1,840 */

typedef enum table_format { TABLE_PLAIN, TABLE_MARKDOWN, TABLE_CSV } table_format;

/* Its first row has the headings. Start from zero. */
typedef struct table {
    LIST(char *) cells;
    const char *alignment; /* a letter for each column: l or r */
    table_format format;
    FILE *out; /* for a plain one, in place of stdout */
} table;

/* Adds a row, with a string for each column. */
void table_add(table *table, ...);

void table_print(const table *table);
void table_free(table *table);
#define auto_table AT_SCOPE_END(table_free) table
