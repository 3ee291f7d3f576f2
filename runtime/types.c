#include "runtime/types.h"

#include <strings.h>

const type_row types[TYPE_COUNT] = {
    [TUNE_F32] = {"f32", 32, 1, TUNE_F32, 0x1p-24, "float", "f4", {"float32", "fp32", "float"}},
    [TUNE_F16] = {"f16", 16, 1, TUNE_F16, 0x1p-11, "f16", "f2", {"float16", "fp16", "half"}},
    [TUNE_BF16] = {"bf16", 16, 1, TUNE_BF16, 0x1p-8, "bf16", NULL, {"bfloat16"}},
    [TUNE_TF32] = {"tf32", 32, 1, TUNE_F32, 0x1p-24, "float", NULL, {"float32"}},
    [TUNE_F64] = {"f64", 64, 1, TUNE_F64, 0x1p-53, "double", "f8", {"float64", "fp64", "double"}},
    [TUNE_E4M3] = {"e4m3", 8, 1, TUNE_E4M3, 0x1p-4, "e4m3", NULL, {"float8_e4m3fn", "fp8"}},
    [TUNE_F32X3] = {"f32x3", 32, 1, TUNE_F32, 0x1p-24, "float", NULL, {"float32"}},
    [TUNE_I8] = {"i8", 8, 1, TUNE_I8, 0, "signed char", "i1", {"int8"}},
    [TUNE_U8] = {"u8", 8, 1, TUNE_U8, 0, "unsigned char", "u1", {"uint8"}},
    [TUNE_I16] = {"i16", 16, 1, TUNE_I16, 0, "short", "i2", {"int16"}},
    [TUNE_U16] = {"u16", 16, 1, TUNE_U16, 0, "unsigned short", "u2", {"uint16"}},
    [TUNE_I32] = {"i32", 32, 1, TUNE_I32, 0, "int", "i4", {"int32"}},
    [TUNE_U32] = {"u32", 32, 1, TUNE_U32, 0, "unsigned", "u4", {"uint32"}},
    [TUNE_I64] = {"i64", 64, 1, TUNE_I64, 0, "long long", "i8", {"int64"}},
    [TUNE_U64] = {"u64", 64, 1, TUNE_U64, 0, "unsigned long long", "u8", {"uint64"}},
    [TUNE_C64] = {"c64", 64, 2, TUNE_F32, 0x1p-24, "float", NULL, {"complex64"}},
    [TUNE_C32] = {"c32", 32, 2, TUNE_F16, 0x1p-11, "f16", NULL, {"complex32"}},
    [TUNE_C128] = {"c128", 128, 2, TUNE_F64, 0x1p-53, "double", NULL, {"complex128"}},
    [TUNE_C64X3] = {"c64x3", 64, 2, TUNE_F32, 0x1p-24, "float", NULL, {"complex64"}}};

tune_dtype type_named(const char *name) {
    for (int type = 0; type < TYPE_COUNT; type++) {
        const type_row *row = &types[type];
        if (strcasecmp(name, row->name) == 0) return (tune_dtype)type;
        for (int i = 0; i < COUNT_OF(row->aliases) && row->aliases[i]; i++)
            if (strcasecmp(name, row->aliases[i]) == 0) return (tune_dtype)type;
    }
    return TUNE_AUTO;
}
