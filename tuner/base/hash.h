/* 128-bit digests of a sequence of pieces, for cache keys and fingerprints. */
#pragma once

#include <stddef.h>

/* Start from zero. */
typedef struct digest {
    char hex[33];
} digest;

void digest_add(digest *digest, const void *data, size_t bytes);
void digest_add_text(digest *digest, const char *text);
