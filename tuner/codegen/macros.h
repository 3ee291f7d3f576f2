/* What can go wrong where a candidate's values are macros. */
#pragma once

#include "tuner/codegen/template.h"

/* Warns if a template tests for Kernel Tuner's guard macro, which `defines = true` leaves out. */
void macros_warn_of_guard(const source *source);

/* For a compiler's error inside a header: the macro of ours that the header also uses as a name,
 * or NULL. The caller frees it. */
char *macros_blame(const source *source, const char *error_line);
