/* Files on disk, and those built into the command, whose paths start with "builtin:". */
#pragma once

#include "tuner/base/memory.h"

#include <stdio.h>

enum { MAX_SOURCE_BYTES = 16 << 20 };

/* Appends the file to `contents`, or refuses one of more than `limit` bytes. */
bool file_read(const char *path, size_t limit, text *contents, error *error);

/* The contents of a built-in file that is known to exist, by its path in the source tree. */
const char *file_built_in(const char *path);

/* Reads text as editors save it (UTF-8 or UTF-16, with or without a byte-order mark, any line
 * ends) and returns it as UTF-8 with "\n". The caller frees it. */
char *file_read_text(const char *path, size_t limit, error *error);

/* The same for a text too large to hold: a stream of UTF-8, with the mark and line ends as saved.
 */
FILE *file_open_text(const char *path, size_t limit, error *error);

/* The path of `name` in the folder that holds `neighbour`. The caller frees it. */
char *path_beside(const char *neighbour, const char *name);

bool file_exists(const char *path);

/* Whether both paths lead to the same existing file. */
bool files_are_one(const char *first, const char *second);

/* Looks for `name` beside `neighbour`, then among the built-in spaces and templates. Returns a
 * path that the caller frees, or NULL. */
char *file_find(const char *neighbour, const char *name);
