/* A file that is written whole or not at all. It is first written to a draft. The draft replaces an
 * ordinary file at once, so that readers see the old one or the new. Anything else, such as a
 * symbolic link, a pipe or a device, stays what it is, and the draft is copied through it. */
#pragma once

#include "tuner/base/memory.h"

#include <stdio.h>

typedef struct output {
    FILE *draft;
    const char *path;
    char *draft_path; /* NULL if the draft is to be copied */
} output;

/* A NULL path means standard output. Creates the folders above the file. */
bool output_open(output *output, const char *path, error *error);

/* Puts the draft in place if `ok`, and otherwise drops it. Returns whether it is in place. */
bool output_close(output *output, bool ok, error *error);

bool file_write(const char *path, const void *data, size_t bytes, error *error);

/* Removes an ordinary file, and leaves anything else. */
void file_remove(const char *path);
