/* Numbers and names as text, the same in every locale. */
#pragma once

#include "runtime/base/error.h"

enum { NAME_SIZE = 32, NUMBER_SIZE = 32 };

/* Each reads all of `text`, or returns false. Reals are finite. */
bool parse_integer(const char *text, int64_t *value);
bool parse_real(const char *text, double *value);

/* Also takes "4096.0" and "1e6", as spreadsheets and people write them. */
bool parse_whole(const char *text, int64_t *value);

/* The shortest text that reads back as `value`. */
void format_real(double value, char text[NUMBER_SIZE]);

/* Copies as much as fits, and says whether all of it did. */
bool copy_text(char *destination, size_t size, const char *source);

/* Whether `text` is a C identifier that fits NAME_SIZE. */
bool is_name(const char *text);

/* The position of `word` among the NULL-terminated `words`, or -1. */
int word_index(const char *const *words, const char *word);

/* Finds what a misspelt name meant: offer each real name, then add the advice to an error. */
typedef struct spelling {
    const char *typed, *nearest;
    int distance;
} spelling;

void spelling_offer(spelling *spelling, const char *name);
void spelling_advise(const spelling *spelling, const char *prefix, error *error);
