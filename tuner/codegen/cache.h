/* Compiled and disassembled kernels on disk, keyed on the source, the recipe and the compiler, and
 * never on a path. An entry that is damaged or cannot be written only costs a compilation. */
#pragma once

#include "tuner/base/message.h"

/* $TUNE_CACHE, or else tune/ in the XDG cache folder; NULL if neither is known. Caller frees. */
char *cache_folder(void);

/* What `run` replies to a request, from the cache if it is there. `tool` is the version of what
 * it uses. A reply with a "log" is a failure, and is not kept. */
message cache_answer(const message *request, const char *tool, message (*run)(const message *));
