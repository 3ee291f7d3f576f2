/* Kernels as a C file and a header that need only the driver: a function for each label, which runs
 * the variant of its problem that was made for the GPU. */
#pragma once

#include "tuner/codegen/candidate.h"

/* Start from zero, with a name that is a C identifier. */
typedef struct launchers {
    const char *name;
    int problems, variants;
    json_t *identifiers; /* that the header has taken */
    text declarations, cubins, table, bodies;
} launchers;

typedef struct variant {
    gpu_model gpu; /* with no multiprocessor count, any GPU of its architecture */
    candidate *candidate;
} variant;

/* Adds a problem, with a function for each of the labels, which end with NULL. There must be a
 * variant, and each must be built. */
bool launchers_add(launchers *launchers, const char *const *labels, const char *key,
                   const variant *variants, int count, error *error);

void launchers_write(const launchers *launchers, text *header, text *source);
void launchers_free(launchers *launchers);

bool launcher_is_keyword(const char *name);

/* The input's name in a function's struct. False for a size that is compiled in, which has none. */
bool launcher_member(const plan *plan, const plan_input *input, char name[WORD_SIZE]);
