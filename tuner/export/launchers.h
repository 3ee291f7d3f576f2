/* Kernels as a C file and a header that need only the driver: a function for each problem, which
 * runs the variant that was made for the GPU. */
#ifndef TUNER_EXPORT_LAUNCHERS_H
#define TUNER_EXPORT_LAUNCHERS_H

#include "tuner/codegen/candidate.h"

/* Start from zero, with a name that is a C identifier. */
typedef struct launchers {
    const char *name;
    int problems, variants;
    json_t *functions; /* the names that are taken */
    text declarations, definitions, loads, bodies;
} launchers;

typedef struct variant {
    gpu_model gpu; /* with no multiprocessor count, any GPU of its architecture */
    candidate *candidate;
} variant;

/* The function is named after the label. There must be a variant, and each must be built. */
bool launchers_add(launchers *launchers, const char *label, const char *key,
                   const variant *variants, int count, error *error);

bool launchers_write(const launchers *launchers, text *header, text *source, error *error);
void launchers_free(launchers *launchers);

#endif
