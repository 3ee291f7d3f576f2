/* The table of element types. Lua, the worker's kernels and Python all read it from here. */
#pragma once

#include "runtime/base/error.h"

enum { TYPE_COUNT = TUNE_C64X3 + 1, FULL_ALIGNMENT = 16 };

typedef struct type_row {
    const char *name;
    int bits, parts;        /* of a whole element; a complex one has two parts */
    tune_dtype part;        /* how each part lies in memory: f32 for tf32, and for c64 */
    double roundoff;        /* the largest relative error of rounding to it; 0 for an integer */
    const char *cuda;       /* a part's type in templates */
    const char *numpy;      /* its code in a .npy file, or NULL */
    const char *aliases[3]; /* the first is its name in PyTorch and NumPy */
} type_row;

extern const type_row types[TYPE_COUNT];

/* By its name or an alias, in any case. TUNE_AUTO if there is none. */
tune_dtype type_named(const char *name);

static inline size_t type_bytes(tune_dtype type) { return (size_t)types[type].bits / 8; }
static inline bool type_is_floating(tune_dtype type) { return types[type].roundoff > 0; }

/* The largest power of two, up to FULL_ALIGNMENT, that divides `bytes`. */
static inline int alignment_of(uint64_t bytes) {
    bytes |= FULL_ALIGNMENT;
    return (int)(bytes & -bytes);
}
