#include "tuner/base/csv.h"

#include "runtime/base/words.h"
#include "tuner/base/files.h"
#include "tuner/base/warning.h"

#include <ctype.h>
#include <string.h>

enum { MAX_TABLE_BYTES = 256 << 20 };

/* After tabs, a # starts a note only if no cell follows. */
static bool starts_note(const char *line) {
    const char *first = line + strspn(line, " \t");
    return *first == '#' &&
           (!memchr(line, '\t', (size_t)(first - line)) || first[strcspn(first, "\t\n")] != '\t');
}

/* The mark that most lines have outside notes and quoted cells. A tie goes against the comma, which
 * the other dialects use inside numbers. */
static char find_separator(const char *text) {
    static const char marks[] = "\t;|,";
    int lines[4] = {0}, total[4] = {0}, best = 3;
    bool seen[4] = {0}, quoted = false;
    for (char before = '\n'; *text; text++) {
        if (before == '\n' && !quoted && starts_note(text)) text += strcspn(text, "\n") - 1;
        const char *mark = strchr(marks, *text);
        if (*text == '"') quoted = !quoted && strchr("\t;|,\n\"", before);
        if (*text == '\n') memset(seen, 0, sizeof seen);
        if (*text != ' ') before = *text;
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

typedef struct reader {
    char *next;
    int line;
    char separator;
    char stop; /* what ended the last cell */
} reader;

/* Unquotes in place. Returns NULL if a quote is never closed; in a note, the line's end closes it.
 */
static char *read_cell(reader *reader, bool in_note) {
    char *from = reader->next + strspn(reader->next, " "), *start = from, *to = from;
    bool quoted = *from == '"';
    for (from += quoted; *from && (quoted || *from != reader->separator); from++) {
        if (*from == '\n' && (!quoted || in_note)) break;
        reader->line += *from == '\n';
        if (quoted && *from == '"' && from[1] != '"') {
            quoted = false;
        } else {
            from += quoted && *from == '"';
            *to++ = *from;
        }
    }
    reader->stop = *from;
    reader->next = from + (*from != '\0');
    return quoted && !in_note ? NULL : trim(start, to);
}

/* A spreadsheet quotes a note that holds the separator. */
static bool read_row(reader *reader, csv_row *row) {
    *row = (csv_row){.line = reader->line,
                     .is_note = starts_note(reader->next),
                     .is_indented = *reader->next != '#'};
    do {
        char *cell = read_cell(reader, row->is_note);
        if (!cell) return false;
        LIST_ADD(row->cells, cell);
    } while (reader->stop == reader->separator);
    row->width = row->cells.count;
    while (row->cells.count > 0 && !*row->cells.items[row->cells.count - 1]) row->cells.count--;
    row->is_note |= row->cells.count == 1 && *row->cells.items[0] == '#';
    return true;
}

/* Such as Markdown's |---|--:|, or the fence of a code block. */
static bool is_blank_or_rule(const csv_row *row) {
    if (row->cells.count == 1 && strncmp(row->cells.items[0], "```", 3) == 0) return true;
    for (int i = 0; i < row->cells.count; i++)
        if (row->cells.items[i][strspn(row->cells.items[i], "-=+: ")]) return false;
    return true;
}

bool csv_read(const char *path, csv *table, error *error) {
    *table = (csv){.storage = file_read_text(path, MAX_TABLE_BYTES, error)};
    if (!table->storage) return false;
    table->separator = find_separator(table->storage);
    bool has_content = false;
    for (reader reader = {table->storage, 1, table->separator, 0}; *reader.next; reader.line++) {
        csv_row row;
        const bool closed = read_row(&reader, &row);
        if (closed && !is_blank_or_rule(&row)) {
            LIST_ADD(table->rows, row);
            has_content |= !row.is_note;
        } else {
            free(row.cells.items);
        }
        if (!closed) return refuse(error, "%s:%d: a quote is never closed", path, row.line);
    }
    return has_content || refuse(error, "%s: the table is empty", path);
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

static const char *skip_punctuation(const char *text) {
    while (ispunct((unsigned char)*text) || *text == ' ') text++;
    return text;
}

bool csv_heading_is(const char *heading, const char *name) {
    for (;; heading++, name++) {
        heading = skip_punctuation(heading);
        name = skip_punctuation(name);
        if (tolower((unsigned char)*heading) != tolower((unsigned char)*name)) return false;
        if (!*name) return true;
    }
}

static bool has_heading(const csv_row *row, heading_test *is_known, const void *context) {
    for (int i = 0; i < row->cells.count; i++)
        if (is_known(context, row->cells.items[i])) return true;
    return false;
}

const csv_row *csv_header(const csv *table, heading_test *is_known, const void *context) {
    const csv_row *const rows = table->rows.items, *first = rows;
    for (const csv_row *row = rows; row < rows + table->rows.count; row++)
        if (!row->is_note && has_heading(row, is_known, context)) return row;
    while (first->is_note) first++;
    return first > rows && has_heading(first - 1, is_known, context) ? first - 1 : first;
}

bool csv_repeats(const csv_row *row, const csv_row *header) {
    for (int i = 0; i < max_int(row->cells.count, header->cells.count); i++)
        if (strcmp(csv_cell(row, i), csv_cell(header, i)) != 0) return false;
    return true;
}

bool csv_check_not_totals(const csv_row *row, error *error) {
    const char *first = csv_cell(row, !*csv_cell(row, 0));
    if (csv_heading_is(first, "total") || csv_heading_is(first, "totals") ||
        csv_heading_is(first, "sum"))
        return refuse(
            error, "\"%s\" looks like a row of totals; remove it, or give it another name", first);
    return true;
}

bool csv_is_unnamed(const char *heading) {
    return !*skip_punctuation(heading) || strncmp(heading, "Unnamed: ", strlen("Unnamed: ")) == 0;
}

void csv_warn_of_column(const char *path, const csv_row *header, int column) {
    const char *heading = csv_cell(header, column);
    if (*heading) {
        warn("%s: the column \"%s\" is not read", path, heading);
    } else {
        warn("%s: column %d has no heading, and is not read", path, column + 1);
    }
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
