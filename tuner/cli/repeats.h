/* Rows that repeat an earlier row's problem. They are not run, and get a copy of its result. */
#pragma once

#include "tuner/cli/shapes.h"

typedef struct repeat {
    request request;
    int after; /* how many of the rows that are run come before it */
} repeat;

/* Start from zero. */
typedef struct repeats {
    LIST(repeat) rows;
    json_t *results; /* of the rows that have ended, by their key */
    int ended, reported;
} repeats;

/* Takes the rows out of `requests` whose text in that form an earlier row has. */
void repeats_take(repeats *repeats, request_list *requests, problem_form form);
void repeats_free(repeats *repeats);

/* Hears the result of a row that was run. */
void repeats_hear(repeats *repeats, json_t *result);

/* The result of the next repeated row, if its turn in the table has come; or NULL. With `last`, no
 * more results will come, and rows whose original has none are passed over. */
json_t *repeats_next(repeats *repeats, bool last);
