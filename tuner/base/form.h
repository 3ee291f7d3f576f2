/* Fills in a built-in file that has $names in it. */
#pragma once

#include "tuner/base/memory.h"

/* `pairs` has each name with its value, and ends with a NULL name. Values are not searched in turn.
 */
void form_fill(const char *path, const char *const pairs[][2], text *out);
