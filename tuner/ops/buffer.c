#include "tuner/ops/buffer.h"

const char *const element_type_names[] = {"f32", "f16", "bf16", "f64", "i8",  "u8", "i16",
                                          "u16", "i32", "u32",  "i64", "u64", NULL};
const char *const buffer_role_names[] = {"in", "out", "inout", NULL};

size_t element_bytes(element_type type) {
    static const size_t bytes[] = {4, 2, 2, 8, 1, 1, 2, 2, 4, 4, 8, 8};
    return bytes[type];
}

double element_roundoff(element_type type) {
    static const double roundoff[] = {0x1p-24, 0x1p-11, 0x1p-8, 0x1p-53};
    return is_floating(type) ? roundoff[type] : 0;
}
