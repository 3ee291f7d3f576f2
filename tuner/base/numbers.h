/* Numbers as people write them: 4,096, 4.096, 4 096 and 0,5. A comma or a dot separates thousands
 * in some countries and decimals in others, so a table's other numbers may have to show which. */
#pragma once

#include "runtime/problem.h"

/* Start from zero, with the separator set. */
typedef struct notation {
    char separator;                    /* of the table's cells; 0 on the command line */
    bool decimal_point, decimal_comma; /* what the numbers so far have shown */
    bool bare_wholes;                  /* whether a whole number was written with no decimals */
} notation;

/* Learns from one number of the table. `whole` says that it cannot have a fraction. */
void notation_observe(notation *notation, const char *text, bool whole);

/* Rewrites a number, or a range, as C has it. Other text is copied. Fails if there are two
 * readings, and names `what` in the message. */
bool number_plain(const notation *notation, const char *what, const char *text, bool whole,
                  char plain[WORD_SIZE], error *error);

/* problem_set, for a value in that notation. */
bool problem_set_written(problem *problem, const char *name, const char *text,
                         const notation *notation, error *error);
