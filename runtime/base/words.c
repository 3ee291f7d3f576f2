#include "runtime/base/words.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool parse_integer(const char *text, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && *end == '\0' && errno == 0;
}

/* The host program may have set a locale with a decimal comma. glibc hands out the C locale
 * without allocating, so this cannot fail. */
static locale_t enter_c_locale(void) { return uselocale(newlocale(LC_ALL_MASK, "C", NULL)); }
static void leave_c_locale(locale_t previous) { freelocale(uselocale(previous)); }

bool parse_real(const char *text, double *value) {
    char *end;
    locale_t previous = enter_c_locale();
    *value = strtod(text, &end);
    leave_c_locale(previous);
    return end != text && *end == '\0' && __builtin_isfinite(*value);
}

bool parse_whole(const char *text, int64_t *value) {
    double real;
    if (parse_integer(text, value)) return true;
    if (!parse_real(text, &real) || real < -0x1p53 || real > 0x1p53) return false;
    *value = (int64_t)real;
    return (double)*value == real;
}

void format_real(double value, char text[NUMBER_SIZE]) {
    locale_t previous = enter_c_locale();
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, NUMBER_SIZE, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    leave_c_locale(previous);
}

bool copy_text(char *destination, size_t size, const char *source) {
    const size_t length = strnlen(source, size - 1);
    memcpy(destination, source, length);
    destination[length] = '\0';
    return source[length] == '\0';
}

bool is_name(const char *text) {
    const size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return length > 0 && length < NAME_SIZE && !text[length] && (*text < '0' || *text > '9');
}

int word_index(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0) return i;
    return -1;
}

static int smaller(int a, int b) { return a < b ? a : b; }

/* Insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`. */
static int edit_distance(const char *a, const char *b) {
    const int rows = (int)strnlen(a, NAME_SIZE), columns = (int)strnlen(b, NAME_SIZE);
    int cost[NAME_SIZE + 1][NAME_SIZE + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (i == 0 || j == 0) continue;
            cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

void spelling_offer(spelling *spelling, const char *name) {
    const int distance = edit_distance(spelling->typed, name);
    if (distance > (int)(strlen(spelling->typed) + 1) / 3) return;
    if (spelling->nearest && distance >= spelling->distance) return;
    spelling->nearest = name;
    spelling->distance = distance;
}

void spelling_advise(const spelling *spelling, const char *prefix, error *error) {
    if (spelling->nearest) error_append(error, "; did you mean %s%s?", prefix, spelling->nearest);
}
