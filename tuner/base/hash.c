#include "tuner/base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

void digest_add(digest *digest, const void *data, size_t bytes) {
    XXH128_hash_t chain[2];
    chain[0] = XXH3_128bits(digest->hex, sizeof digest->hex);
    chain[1] = XXH3_128bits(data, bytes);
    const XXH128_hash_t hash = XXH3_128bits(chain, sizeof chain);
    snprintf(digest->hex, sizeof digest->hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

void digest_add_text(digest *digest, const char *text) { digest_add(digest, text, strlen(text)); }
