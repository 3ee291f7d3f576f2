// The narrow floats, without the toolkit's headers. Conversions round to nearest even.
#pragma once
#include "basics.cuh"

struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };
struct e4m3 { unsigned char bits; };

INLINE float to_float(float value) { return value; }
INLINE float to_float(bf16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
INLINE float to_float(f16 value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

// An e4m3's bits, put at the bottom of f32's exponent, are the value over 2^120.
INLINE float to_float(e4m3 value) {
    const unsigned size = value.bits & 0x7f;
    return __uint_as_float(size == 0x7f ? ~0u : unsigned(value.bits & 0x80) << 24 | size << 20) * 0x1p120f;
}

template <typename T> INLINE T from_float(float value) { return value; }

// Right for values up to 448, which is the largest e4m3.
template <> INLINE e4m3 from_float<e4m3>(float value) {
    const unsigned bits = __float_as_uint(value * 0x1p-120f), size = bits & 0x7fffffff;
    return {(unsigned char)(bits >> 31 << 7 | (size + 0x7ffff + (size >> 20 & 1)) >> 20)};
}

// Two values in one register, the first in its low half.
template <typename T> INLINE unsigned pack(float first, float second) {
    return from_float<T>(first).bits | unsigned(from_float<T>(second).bits) << 16;
}

#if __CUDA_ARCH__ >= 800
template <> INLINE unsigned pack<f16>(float first, float second) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

template <> INLINE unsigned pack<bf16>(float first, float second) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}
#endif

#if __CUDA_ARCH__ == 900
// ptxas 13.0 merges two single conversions into one instruction, and may move that above the wait for the wgmma
// whose results it reads. It does not merge those that are the high half of a pair.
template <> INLINE f16 from_float<f16>(float value) { return {(unsigned short)(pack<f16>(0, value) >> 16)}; }
template <> INLINE bf16 from_float<bf16>(float value) { return {(unsigned short)(pack<bf16>(0, value) >> 16)}; }
#else
template <> INLINE f16 from_float<f16>(float value) {
    f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
    return narrow;
}

template <> INLINE bf16 from_float<bf16>(float value) {
    bf16 narrow;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
#else
    const unsigned bits = __float_as_uint(value);
    narrow.bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    return narrow;
}
#endif

// Convert to and from the accumulator's type, which is f32 for all but f64.
template <typename T> INLINE float widened(T value) { return to_float(value); }
INLINE double widened(double value) { return value; }
template <typename T> INLINE T narrowed(float value) { return from_float<T>(value); }
template <typename T> INLINE T narrowed(double value) { return value; }

// Narrow values are converted two at a time.
template <typename T, typename Accumulator, int N> INLINE Vector<T, N> narrowed(const Accumulator (&values)[N]) {
    Vector<T, N> result;
    if constexpr (sizeof(T) == 2 && N % 2 == 0) {
        Vector<unsigned, N / 2> pairs;
#pragma unroll
        for (int i = 0; i < N; i += 2) pairs.at[i / 2] = pack<T>(values[i], values[i + 1]);
        result = bits_as<Vector<T, N>>(pairs);
    } else {
#pragma unroll
        for (int i = 0; i < N; i++) result.at[i] = narrowed<T>(values[i]);
    }
    return result;
}
