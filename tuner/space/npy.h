/* NumPy's .npy files, versions 1 to 3: plain numbers in C order. */
#pragma once

#include "tuner/ops/buffer.h"

typedef struct npy_array {
    tune_dtype type;
    int64_t count;
    const void *data; /* inside the bytes that were parsed */
} npy_array;

bool npy_parse(const void *bytes, size_t length, npy_array *array, error *error);
