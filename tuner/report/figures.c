#include "tuner/report/figures.h"

#include "tuner/base/csv.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

figure figure_time(double microseconds) {
    figure figure = {"-"};
    if (isfinite(microseconds))
        snprintf(figure.text, sizeof figure.text, "%.*f", microseconds < 100 ? 2 : 1, microseconds);
    return figure;
}

figure figure_ratio(double ratio) {
    figure figure = {"-"};
    if (isfinite(ratio)) snprintf(figure.text, sizeof figure.text, "%.2fx", ratio);
    return figure;
}

figure figure_count(double count) {
    figure figure = {"-"};
    char digits[24];
    if (!isfinite(count)) return figure;
    if (count >= 1e15) {
        snprintf(figure.text, sizeof figure.text, "%.2g", count);
        return figure;
    }
    char *out = figure.text;
    for (int length = snprintf(digits, sizeof digits, "%.0f", count), i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0) *out++ = ',';
        *out++ = digits[i];
    }
    return figure;
}

void table_add(table *table, ...) {
    va_list cells;
    va_start(cells, table);
    for (size_t i = 0; table->alignment[i]; i++)
        LIST_ADD(table->cells, duplicate_text(va_arg(cells, const char *)));
    va_end(cells);
}

/* Names from users stay text. */
static void print_markdown(const table *table, int columns) {
    for (int i = 0; i < table->cells.count; i++) {
        fputs("| ", stdout);
        for (const char *letter = table->cells.items[i]; *letter; letter++)
            printf(strchr("\\|*_`<>[]&", *letter) ? "\\%c" : "%c", *letter == '\n' ? ' ' : *letter);
        fputs(i % columns == columns - 1 ? " |\n" : " ", stdout);
        for (int each = 0; i == columns - 1 && each < columns; each++)
            printf("| %s %s", table->alignment[each] == 'r' ? "--:" : "---",
                   each == i ? "|\n" : "");
    }
}

static void print_csv(const table *table, int columns) {
    for (int i = 0; i < table->cells.count; i++) {
        csv_write_cell(stdout, table->cells.items[i]);
        putchar(i % columns == columns - 1 ? '\n' : ',');
    }
}

static void print_plain(const table *table, int columns) {
    auto_free int *widths = allocate((size_t)columns, sizeof *widths);
    for (int i = 0; i < table->cells.count; i++)
        widths[i % columns] = max_int(widths[i % columns], (int)strlen(table->cells.items[i]));
    for (int row = 0; row < table->cells.count; row += columns) {
        auto_text line = {0};
        for (int i = 0; i < columns; i++)
            text_add(&line, "%*s  ", table->alignment[i] == 'r' ? widths[i] : -widths[i],
                     table->cells.items[row + i]);
        while (line.length > 0 && line.data[line.length - 1] == ' ') line.length--;
        fprintf(table->out ? table->out : stdout, "%.*s\n", (int)line.length, line.data);
    }
}

void table_print(const table *table) {
    static void (*const printers[])(const struct table *, int) = {print_plain, print_markdown,
                                                                  print_csv};
    printers[table->format](table, (int)strlen(table->alignment));
}

void table_free(table *table) {
    for (int i = 0; i < table->cells.count; i++) free(table->cells.items[i]);
    free(table->cells.items);
}
