/* A call of PyTorch's as text: for its verdict, and for the record of `tune run`. */
#pragma once

#include "runtime/torch/translation.h"

typedef struct description {
    char form[256]; /* what PyTorch's time depends on besides the problem */
    problem_words key;
    double volume;
} description;

description describe(const translation *t);

/* A JSON object with the description, the refusal or the winner's fingerprint, and the words. The
 * caller frees it. NULL without memory. */
char *describe_in_json(const translation *t, const char *pytorch, const char *fingerprint,
                       const int64_t *words, size_t count);
