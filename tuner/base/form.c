#include "tuner/base/form.h"

#include "tuner/base/files.h"

#include <string.h>

void form_fill(const char *path, const char *const pairs[][2], text *out) {
    for (const char *next = file_built_in(path); *next;) {
        const char *const *pair = pairs[0];
        for (int i = 1; *pair && (*next != '$' || strncmp(next + 1, *pair, strlen(*pair)) != 0);
             i++)
            pair = pairs[i];
        const size_t plain = 1 + strcspn(next + 1, "$");
        text_add_bytes(out, *pair ? pair[1] : next, *pair ? strlen(pair[1]) : plain);
        next += *pair ? 1 + strlen(*pair) : plain;
    }
}
