// The 16-bit floats, without the toolkit's headers. Conversions round to nearest even.
#pragma once

struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };

__device__ __forceinline__ float to_float(float value) { return value; }
__device__ __forceinline__ float to_float(bf16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
__device__ __forceinline__ float to_float(f16 value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

template <typename T> __device__ __forceinline__ T from_float(float value) { return value; }

template <> __device__ __forceinline__ f16 from_float<f16>(float value) {
    f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
    return narrow;
}

template <> __device__ __forceinline__ bf16 from_float<bf16>(float value) {
    bf16 narrow;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
#else
    const unsigned bits = __float_as_uint(value);
    narrow.bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    return narrow;
}

// Two values in one register, the first in its low half.
template <typename T> __device__ __forceinline__ unsigned pack(float first, float second) {
    return from_float<T>(first).bits | unsigned(from_float<T>(second).bits) << 16;
}

#if __CUDA_ARCH__ >= 800
template <> __device__ __forceinline__ unsigned pack<f16>(float first, float second) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

template <> __device__ __forceinline__ unsigned pack<bf16>(float first, float second) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}
#endif
