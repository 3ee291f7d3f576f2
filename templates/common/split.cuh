// An f32 as the sum of two tf32s, for products that keep f32's precision on tensor cores.
#pragma once
#include "basics.cuh"

// Rounds to nearest. Tensor cores themselves would drop the low bits.
INLINE unsigned to_tf32(float value) {
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return bits;
}

// The high part is always finite, even as a bf16. An infinity or a NaN is all in the low part, where
// it meets only the other factor's high part; so it spreads as it would in f32.
struct Split {
    float high, low;

    INLINE Split(float value) {
        constexpr float LARGEST = 0x1.fep127f;
        high = __uint_as_float(to_tf32(fminf(fmaxf(value, -LARGEST), LARGEST)) & ~0x1fffu);
        low = value - high;
    }
};
