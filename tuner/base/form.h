/* Fills in a built-in file that has $names in it. */
#ifndef TUNER_BASE_FORM_H
#define TUNER_BASE_FORM_H

#include "tuner/base/memory.h"

/* `pairs` has each name with its value, and ends with a NULL name. Values are not searched in turn.
 */
bool form_fill(const char *path, const char *const pairs[][2], text *out, error *error);

#endif
