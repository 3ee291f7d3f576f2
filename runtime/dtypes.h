/* The names and sizes of the types and activations that operations share. */
#ifndef RUNTIME_DTYPES_H
#define RUNTIME_DTYPES_H

#include "runtime/tune.h"

enum { FULL_ALIGNMENT = 16 };

/* In the order of their enums, and ending with NULL. */
extern const char *const dtype_names[], *const activation_names[];

int dtype_bytes(tune_dtype dtype);

/* The largest power of two, up to FULL_ALIGNMENT, that divides `bytes`. */
static inline int alignment_of(uint64_t bytes) {
    bytes |= FULL_ALIGNMENT;
    return (int)(bytes & -bytes);
}

#endif
