#include "runtime/dtypes.h"

const char *const dtype_names[] = {"f32", "f16", "bf16", "tf32", "f64", "e4m3", "f32x3", NULL};
const char *const activation_names[] = {"none", "relu", "gelu", "gelu_tanh", "silu", NULL};

int dtype_bytes(tune_dtype dtype) {
    static const int bytes[] = {4, 2, 2, 4, 8, 1, 4};
    return bytes[dtype];
}
