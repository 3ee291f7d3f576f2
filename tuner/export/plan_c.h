/* A plan as C, for templates/export/launchers.c.in. Each function takes it as plan_to_json gives
 * it. */
#ifndef TUNER_EXPORT_PLAN_C_H
#define TUNER_EXPORT_PLAN_C_H

#include "tuner/base/json.h"

/* Whether the input is a size that is compiled in, and so no member of the struct. */
bool plan_c_is_constant(const json_t *input);

/* Writes the struct NAME_args of its inputs, and the macro MACRO_DEFAULTS. */
void plan_c_declare(const json_t *plan, const char *name, const char *macro, text *out);

/* Writes the cubin and the functions load_NUMBER and run_NUMBER, which takes a NAME_args. */
void plan_c_define(const json_t *plan, const char *name, int number, const void *cubin,
                   size_t cubin_bytes, text *out);

#endif
