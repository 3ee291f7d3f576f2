#include "tuner/ops/buffer.h"

const char *const element_type_names[] = {"f32", "f16", "bf16", "e4m3", "f64", "i8",  "u8",
                                          "i16", "u16", "i32",  "u32",  "i64", "u64", NULL};
const char *const buffer_role_names[] = {"in", "out", "inout", NULL};

size_t element_bytes(element_type type) {
    static const size_t bytes[] = {4, 2, 2, 1, 8, 1, 1, 2, 2, 4, 4, 8, 8};
    return bytes[type];
}

double element_roundoff(element_type type) {
    static const double roundoff[] = {0x1p-24, 0x1p-11, 0x1p-8, 0x1p-4, 0x1p-53};
    return is_floating(type) ? roundoff[type] : 0;
}

element_type element_type_of(tune_dtype dtype) {
    static const element_type types[] = {TYPE_F32, TYPE_F16,  TYPE_BF16, TYPE_F32,
                                         TYPE_F64, TYPE_E4M3, TYPE_F32};
    return types[dtype];
}

buffer_spec vector_spec(const char *name, element_type type, int64_t count, double low,
                        double high) {
    return (buffer_spec){.name = name,
                         .type = type,
                         .rows = 1,
                         .columns = count,
                         .stride = count,
                         .alignment = (int)element_bytes(type),
                         .start = {.kind = START_RANDOM, .low = low, .high = high}};
}

double buffers_traffic(const buffer_spec *specs, int count) {
    double bytes = 0;
    for (const buffer_spec *spec = specs; spec < specs + count; spec++)
        bytes += (double)buffer_count(spec) * (double)element_bytes(spec->type) *
                 (spec->role == ROLE_INOUT ? 2 : 1);
    return bytes;
}
