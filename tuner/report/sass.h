/* What a kernel's SASS is made of. */
#pragma once

#include "tuner/base/json.h"

/* Counts one entry's `instructions`, and its `accesses` to memory by opcode and bits. `main_loop`
 * has the same for the innermost loop with most arithmetic, and its `mix` of opcodes. Where little
 * of the arithmetic is in any loop, it is null and `mix` covers the whole entry. Counts are largest
 * first. */
json_t *sass_describe(const char *sass, const char *entry);
