// What all the worker's kernels share: elements whose type is known only at run time, and loops over them.
// Reads: types.
#pragma once
#include "../common/narrow.cuh"

typedef unsigned long long u64;

enum Type {
//% for _, type in ipairs(types) do
    @(type.name:upper()) = @(type.code),
//% end
};

#define FOR_EACH(i, count) \
    for (u64 i = blockIdx.x * u64(blockDim.x) + threadIdx.x; i < (count); i += u64(gridDim.x) * blockDim.x)

__device__ __forceinline__ double load(const void *data, int type, u64 i) {
    switch (type) {
    case F32: return ((const float *)data)[i];
    case F16: return to_float(((const f16 *)data)[i]);
    case BF16: return to_float(((const bf16 *)data)[i]);
    case E4M3: return to_float(((const e4m3 *)data)[i]);
    case F64: return ((const double *)data)[i];
    case I8: return ((const signed char *)data)[i];
    case U8: return ((const unsigned char *)data)[i];
    case I16: return ((const short *)data)[i];
    case U16: return ((const unsigned short *)data)[i];
    case I32: return ((const int *)data)[i];
    case U32: return ((const unsigned *)data)[i];
    case I64: return ((const long long *)data)[i];
    default: return ((const u64 *)data)[i];
    }
}

__device__ __forceinline__ void store(void *data, int type, u64 i, double value) {
    switch (type) {
    case F32: ((float *)data)[i] = value; break;
    case F16: ((f16 *)data)[i] = from_float<f16>(value); break;
    case BF16: ((bf16 *)data)[i] = from_float<bf16>(value); break;
    case E4M3: ((e4m3 *)data)[i] = from_float<e4m3>(value); break;
    case F64: ((double *)data)[i] = value; break;
    case I8: case U8: ((unsigned char *)data)[i] = (long long)value; break;
    case I16: case U16: ((unsigned short *)data)[i] = (long long)value; break;
    case I32: case U32: ((unsigned *)data)[i] = (long long)value; break;
    default: ((u64 *)data)[i] = value < 0 ? u64((long long)value) : u64(value);
    }
}

__device__ __forceinline__ double rounded(double value, int type) {
    if (type == F16) return to_float(from_float<f16>(value));
    if (type == BF16) return to_float(from_float<bf16>(value));
    if (type == E4M3) return to_float(from_float<e4m3>(value));
    return type == F32 ? double(float(value)) : value;
}

template <typename T> __device__ __forceinline__ T warp_sum(T value) {
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}
