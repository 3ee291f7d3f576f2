#include "tuner/base/csv.h"

#include "runtime/base/words.h"
#include "tuner/base/files.h"

#include <string.h>

enum { MAX_TABLE_BYTES = 256 << 20 };

/* The mark that most lines have outside quotes. A tie goes against the comma, which the other
 * dialects use inside numbers. */
static char find_separator(const char *text) {
    static const char marks[] = "\t;|,";
    int lines[4] = {0}, total[4] = {0}, best = 3;
    bool seen[4] = {0}, quoted = false;
    for (; *text; text++) {
        const char *mark = strchr(marks, *text);
        if (*text == '"') quoted = !quoted;
        if (*text == '\n') memset(seen, 0, sizeof seen);
        if (!mark || quoted) continue;
        lines[mark - marks] += !seen[mark - marks];
        seen[mark - marks] = true;
        total[mark - marks]++;
    }
    for (int i = 2; i >= 0; i--)
        if (lines[i] > lines[best] || (lines[i] == lines[best] && 2 * total[i] > total[best]))
            best = i;
    return marks[best];
}

static char *trim(char *start, char *end) {
    for (;;) {
        if (start < end && (*start == ' ' || *start == '\t')) {
            start++;
        } else if (start < end && (end[-1] == ' ' || end[-1] == '\t')) {
            end--;
        } else if (end - start >= 2 && memcmp(start, "\xc2\xa0", 2) == 0) {
            start += 2;
        } else if (end - start >= 2 && memcmp(end - 2, "\xc2\xa0", 2) == 0) {
            end -= 2;
        } else {
            *end = '\0';
            return start;
        }
    }
}

typedef struct cursor {
    char *next;
    int line;
    char stop; /* what ended the last cell */
} cursor;

/* Unquotes in place. Returns NULL if a quote is never closed. */
static char *read_cell(cursor *cursor, char separator) {
    char *from = cursor->next + strspn(cursor->next, " "), *start = from, *to = from;
    bool quoted = *from == '"';
    for (from += quoted; *from && (quoted || (*from != separator && *from != '\n')); from++) {
        cursor->line += *from == '\n';
        if (quoted && *from == '"' && from[1] != '"') {
            quoted = false;
        } else {
            from += quoted && *from == '"';
            *to++ = *from;
        }
    }
    cursor->stop = *from;
    cursor->next = from + (*from != '\0');
    return quoted ? NULL : trim(start, to);
}

static bool read_row(cursor *cursor, char separator, csv_row *row) {
    do {
        char *cell = read_cell(cursor, separator);
        if (!cell) return false;
        LIST_ADD(row->cells, cell);
    } while (cursor->stop == separator);
    while (row->cells.count > 0 && !*row->cells.items[row->cells.count - 1]) row->cells.count--;
    return true;
}

bool csv_read(const char *path, csv *table, error *error) {
    *table = (csv){.storage = file_read_text(path, MAX_TABLE_BYTES, error)};
    if (!table->storage) return false;
    table->separator = find_separator(table->storage);
    for (cursor cursor = {table->storage, 1, 0}; *cursor.next; cursor.line++) {
        if (*cursor.next == '#') cursor.next += strcspn(cursor.next, "\n");
        csv_row row = {.line = cursor.line};
        const bool closed = read_row(&cursor, table->separator, &row);
        if (closed && row.cells.count > 0) {
            LIST_ADD(table->rows, row);
        } else {
            free(row.cells.items);
        }
        if (!closed) return refuse(error, "%s:%d: a quote is never closed", path, row.line);
    }
    return table->rows.count > 0 || refuse(error, "%s: the table is empty", path);
}

void csv_free(csv *table) {
    for (int i = 0; i < table->rows.count; i++) free(table->rows.items[i].cells.items);
    free(table->rows.items);
    free(table->storage);
    *table = (csv){0};
}

const char *csv_cell(const csv_row *row, int column) {
    return column < row->cells.count ? row->cells.items[column] : "";
}

void csv_write_cell(FILE *out, const char *cell) {
    double number;
    const bool formula = *cell && strchr("=+-@\t\r", *cell) && !parse_real(cell, &number);
    const bool quoted = strpbrk(cell, ",;|\"\t\r\n#");
    if (quoted) fputc('"', out);
    if (formula) fputc('\'', out);
    for (; *cell; cell++) {
        if (*cell == '"') fputc('"', out);
        fputc(*cell, out);
    }
    if (quoted) fputc('"', out);
}
