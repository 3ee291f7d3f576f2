/* Compiled kernels on disk, keyed on the source, the recipe and the compiler, and never on a path.
 * An entry that is damaged or cannot be written only costs a compilation. */
#ifndef TUNER_CODEGEN_CACHE_H
#define TUNER_CODEGEN_CACHE_H

#include "tuner/base/message.h"

/* $TUNE_CACHE, or else tune/ in the XDG cache folder; NULL if neither is known. Caller frees. */
char *cache_folder(void);

/* The compiler's reply to a request, from the cache if it is there. */
message cache_compile(const message *request, const char *compiler);

#endif
