// The narrow number formats, on the host.
#pragma once

#include <cmath>

namespace emulated {

struct Bfloat {
    unsigned short bits;

    Bfloat(float value) {
        const auto wide = __builtin_bit_cast(unsigned, value);
        bits = std::isnan(value) ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    operator float() const { return __builtin_bit_cast(float, unsigned(bits) << 16); }
};

struct E4m3 {
    unsigned char bits;

    operator float() const {
        const int exponent = bits >> 3 & 15, fraction = bits & 7;
        if (exponent == 15 && fraction == 7) return NAN;
        const float size = exponent ? std::ldexp(float(8 + fraction), exponent - 10)
                                    : std::ldexp(float(fraction), -9);
        return bits & 0x80 ? -size : size;
    }
};

// To nearest, with ties away from zero.
inline unsigned round_to_tf32(unsigned bits) {
    return (bits & 0x7fffffff) >= 0x7f800000 ? bits : (bits + 0x1000) & ~0x1fffU;
}

} // namespace emulated
