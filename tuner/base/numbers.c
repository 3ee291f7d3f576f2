#include "tuner/base/numbers.h"

#include "tuner/base/memory.h"
#include "tuner/base/warning.h"

#include <stdio.h>

#define DIGITS "0123456789"

/* Removes marks between groups of three digits, and returns their number. It is 0 if the text is
 * anything but such groups, with perhaps a fraction after another mark. */
static int ungroup(const char *text, const char *mark, char plain[WORD_SIZE]) {
    size_t digits = strspn(text, DIGITS), used = 0;
    int marks = 0;
    if (digits < 1 || digits > 3 || *text == '0' || strlen(text) >= WORD_SIZE) return 0;
    for (;; text += strlen(mark), digits = 3, marks++) {
        if (strspn(text, DIGITS) != digits) return 0;
        memcpy(plain + used, text, digits);
        used += digits;
        text += digits;
        if (strncmp(text, mark, strlen(mark)) != 0) break;
    }
    copy_text(plain + used, WORD_SIZE - used, text);
    if (!*text) return marks;
    plain[used] = '.';
    return strchr(".,", *text) && !text[1 + strspn(text + 1, DIGITS)] ? marks : 0;
}

/* The mark in a number such as 1,024 or 1.024, which may be of either kind; otherwise 0. A whole
 * number has two readings only if its last digits are 000. */
static char doubtful_mark(const char *text, bool whole) {
    const size_t before = strspn(text, DIGITS);
    const char mark = text[before];
    const bool grouped = before >= 1 && before <= 3 && *text != '0' && mark && strchr(".,", mark) &&
                         strspn(text + before + 1, whole ? "0" : DIGITS) == 3 && !text[before + 4];
    return (char)(grouped ? mark : 0);
}

void notation_observe(notation *notation, const char *text, bool whole) {
    char plain[WORD_SIZE];
    if (!*text || text[strspn(text, DIGITS ".,+-eE")] || strstr(text, "..")) return;
    if (doubtful_mark(text, whole)) return;
    const bool by_commas = ungroup(text, ",", plain), by_dots = ungroup(text, ".", plain);
    notation->decimal_point |= by_commas || (!by_dots && strchr(text, '.'));
    notation->decimal_comma |= by_dots || (!by_commas && strchr(text, ','));
    notation->bare_wholes |= whole && !strpbrk(text, ".,");
}

static bool shows_decimal(const notation *notation, char mark) {
    return mark == '.' ? notation->decimal_point && !notation->decimal_comma
                       : notation->decimal_comma && !notation->decimal_point;
}

/* Semicolons separate the cells where the decimal mark is a comma. */
static bool separates_thousands(const notation *notation, char mark, bool whole) {
    if (shows_decimal(notation, mark == '.' ? ',' : '.')) return true;
    if (!whole) return false;
    if (!notation->separator || notation->separator == ',') return mark == ',';
    return notation->bare_wholes && !shows_decimal(notation, mark) &&
           mark == (notation->separator == ';' ? '.' : ',');
}

/* For a number that has a doubtful mark, which nothing shows to separate thousands. */
static bool read_as_fraction(const notation *notation, const char *what, const char *text,
                             bool whole, const char *thousands, error *error) {
    const char mark = doubtful_mark(text, whole);
    const int before = (int)strspn(text, DIGITS);
    auto_free char *fraction =
        formatted("%.*s%s%s", before, text, whole ? "" : ".", whole ? "" : text + before + 1);
    const bool usual = mark == (notation->separator == ';' ? ',' : '.');
    if (!whole && (usual || shows_decimal(notation, mark))) return true;
    if (whole ? notation->separator != 0 : !notation->separator || notation->separator == ',')
        return refuse(error, "%s=%s could be %s or %s; write it without the mark", what, text,
                      thousands, fraction);
    if (!whole && mark == '.') return true;
    warn("%s=%s is read as %s; if %s is meant, write it without the mark", what, text, fraction,
         thousands);
    return true;
}

static bool one_plain(const notation *notation, const char *what, const char *text, bool whole,
                      char plain[WORD_SIZE], error *error) {
    static const char *const marks[] = {",", ".", " ", "'", "_", "\u00a0", "\u202f", "\u2019"};
    const bool commas_are_taken = !notation->separator || notation->separator == ',';
    const char mark = doubtful_mark(text, whole);
    if (mark) {
        ungroup(text, (char[]){mark, 0}, plain);
        if (separates_thousands(notation, mark, whole)) return true;
        if (!read_as_fraction(notation, what, text, whole, plain, error)) return false;
    }
    for (int i = 0; !mark && i < COUNT_OF(marks); i++) {
        const int count = ungroup(text, marks[i], plain);
        if (count > (*marks[i] == '.' && commas_are_taken)) return true;
    }
    copy_text(plain, WORD_SIZE, text);
    char *comma = strchr(plain, ',');
    if (comma && notation->separator && (!whole || !commas_are_taken)) *comma = '.';
    return true;
}

/* Spreadsheets put an apostrophe before text that looks like a number. */
bool number_plain(const notation *notation, const char *what, const char *text, bool whole,
                  char plain[WORD_SIZE], error *error) {
    char low[WORD_SIZE], high[WORD_SIZE];
    if (!copy_text(low, sizeof low, text + (*text == '\'')))
        return refuse(error, "the value of %s is too long", what);
    char *dots = strstr(low, "..");
    if (dots) *dots = '\0';
    if (!one_plain(notation, what, low, whole, plain, error)) return false;
    if (!dots) return true;
    if (!one_plain(notation, what, dots + 2, whole, high, error)) return false;
    auto_free char *range = formatted("%s..%s", plain, high);
    return copy_text(plain, WORD_SIZE, range);
}

/* A pair such as conv1d's pad=3,0 has a comma of its own. The problem refuses one such as 1,024. */
static bool set_pair(problem *problem, const char *name, const char *text, const notation *notation,
                     error *error) {
    char plain[WORD_SIZE];
    if (!strchr(text, ','))
        return number_plain(notation, name, text, true, plain, error) &&
               problem_set(problem, name, plain, error);
    const char *second = strchr(text, ',') + 1;
    if (ungroup(text, ",", plain) == 1 && *second != '0')
        warn("%s=%s is read as two numbers; write %.*s:%s for that, or %s for one", name, text,
             (int)(second - text) - 1, text, second, plain);
    return problem_set(problem, name, text, error);
}

bool problem_set_written(problem *problem, const char *name, const char *text,
                         const notation *notation, error *error) {
    const field *field = problem_field(problem, name);
    const field_spec *spec = field ? field_spec_of(problem, field) : NULL;
    char plain[WORD_SIZE];
    if (spec && spec->is_pair) return set_pair(problem, name, text, notation, error);
    if (!field || field->type == FIELD_WORD) return problem_set(problem, name, text, error);
    return number_plain(notation, name, text, field->type == FIELD_INTEGER, plain, error) &&
           problem_set(problem, name, plain, error);
}
