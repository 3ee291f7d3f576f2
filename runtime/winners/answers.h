/* What a tune_db remembers of the requests made of it, so that a repeated call needs no query. The
 * caller does the locking. */
#pragma once

#include "runtime/winners/kernel.h"
#include "runtime/winners/record.h"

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
    char *message; /* of a refusal */
    char *line;    /* for the record, or NULL if it does not go there */
    uint64_t uses, recorded;
    tune_kernel kernel;
    char fingerprint[WORD_SIZE]; /* of its winner */
    void *extra;                 /* the asker's own, which is freed with the answer */
    int8_t inputs[MAX_INPUTS];   /* the plan's input for each argument of a call, or -1 */
    unsigned char storage[];
} answer;

enum { ANSWER_BUCKETS = 1024, ANSWERS_PER_BUCKET = 4 };

/* Start from zero, but for the record. */
typedef struct answers {
    record record;
    answer *buckets[ANSWER_BUCKETS];
} answers;

answer *answers_find(answers *answers, const question *question);

/* A blank answer, or NULL without memory. */
answer *answer_create(const question *question);
void answer_free(answer *answer);

/* Takes over the answer. It may push out one that is not lasting, the longest unused of its bucket.
 */
void answers_add(answers *answers, answer *added);

/* The record hears of the 1st, 2nd, 4th ... use, so that a killed program has told it at least
 * half. A record of all calls hears more often, and is at most a ninth behind. */
void answers_count_use(answers *answers, answer *answer);

/* Tells the record of the rest. */
void answers_flush(answers *answers);
void answers_free(answers *answers);
