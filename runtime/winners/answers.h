/* What a tune_db remembers of the requests made of it, so that a repeated call needs no query. The
 * caller does the locking. */
#pragma once

#include "runtime/winners/kernel.h"

typedef struct question {
    const void *kind; /* tells apart callers whose bytes could be the same */
    int device;
    const void *bytes;
    size_t length;
} question;

typedef struct answer {
    struct answer *next;
    question question;
    bool lasting;   /* its kernel was handed out, so it is never forgotten */
    bool unsettled; /* a miss that was found beside a writer, and is used only once */
    tune_status status;
    char *message, *missed; /* of a refusal; and the problem, if it missed */
    uint64_t misses, recorded;
    tune_kernel kernel;
    int8_t inputs[MAX_INPUTS]; /* the plan's input for each argument of a call, or -1 */
    unsigned char storage[];
} answer;

enum { ANSWER_BUCKETS = 1024, ANSWERS_PER_BUCKET = 4 };

/* Start from zero, but for the record. */
typedef struct answers {
    int record; /* see record_open */
    answer *buckets[ANSWER_BUCKETS];
} answers;

answer *answers_find(answers *answers, const question *question);

/* A blank answer, or NULL without memory. */
answer *answer_create(const question *question);
void answer_free(answer *answer);

/* Takes over the answer. It may push out one that is not lasting, the longest unused of its bucket.
 */
void answers_add(answers *answers, answer *added);

/* The record hears of the 1st, 2nd, 4th ... miss, so that a killed program has told it at least
 * half. */
void answers_count_miss(answers *answers, answer *answer);

/* Tells the record of the rest. */
void answers_flush(answers *answers);
void answers_free(answers *answers);
