#include "runtime/winners/answers.h"

#include <stdlib.h>
#include <string.h>

/* The multiplications do not depend on each other, so a long key costs little. */
static answer **bucket_of(answers *answers, const question *question) {
    const uint64_t odd = 0x9e3779b97f4a7c15ULL;
    const unsigned char *next = question->bytes, *const end = next + question->length;
    uint64_t hash = (uint64_t)question->device, word;
    for (; end - next >= (ptrdiff_t)sizeof word; next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = (hash << 7 | hash >> 57) + word * odd;
    }
    for (; next < end; next++) hash = hash * 31 + *next;
    return &answers->buckets[((hash ^ hash >> 32) * odd >> 32) % ANSWER_BUCKETS];
}

static bool same(const question *a, const question *b) {
    return a->kind == b->kind && a->device == b->device && a->length == b->length &&
           memcmp(a->bytes, b->bytes, a->length) == 0;
}

answer *answers_find(answers *answers, const question *question) {
    answer **first = bucket_of(answers, question), **link = first;
    while (*link && !same(&(*link)->question, question)) link = &(*link)->next;
    answer *found = *link;
    if (found && link != first) {
        *link = found->next;
        found->next = *first;
        *first = found;
    }
    return found;
}

answer *answer_create(const question *question) {
    answer *made = calloc(1, sizeof *made + question->length);
    if (!made) return NULL;
    made->question = *question;
    made->question.bytes = memcpy(made->storage, question->bytes, question->length);
    return made;
}

void answer_free(answer *answer) {
    if (!answer) return;
    free(answer->message);
    free(answer->line);
    free(answer->extra);
    free(answer);
}

static void flush(const answers *answers, answer *answer) {
    record_add(&answers->record, answer->line, answer->uses - answer->recorded);
    answer->recorded = answer->uses;
}

void answers_add(answers *answers, answer *added) {
    answer **link = bucket_of(answers, &added->question);
    added->next = *link;
    *link = added;
    for (int passing = 0; *link; link = &(*link)->next) {
        if ((*link)->lasting || ++passing <= ANSWERS_PER_BUCKET) continue;
        answer *oldest = *link;
        *link = oldest->next;
        flush(answers, oldest);
        answer_free(oldest);
        return;
    }
}

void answers_count_use(answers *answers, answer *answer) {
    if (!answer->line) return;
    answer->uses++;
    if (answer->uses - answer->recorded >= answer->recorded / (answers->record.of_all ? 8 : 1))
        flush(answers, answer);
}

void answers_flush(answers *answers) {
    for (int i = 0; i < ANSWER_BUCKETS; i++)
        for (answer *each = answers->buckets[i]; each; each = each->next) flush(answers, each);
}

void answers_free(answers *answers) {
    for (int i = 0; i < ANSWER_BUCKETS; i++) {
        for (answer *next, *each = answers->buckets[i]; each; each = next) {
            next = each->next;
            answer_free(each);
        }
    }
}
