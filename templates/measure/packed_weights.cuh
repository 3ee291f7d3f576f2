// Where a narrow weight lies in its packed buffers, for references and baselines. docs/weights.md has the format.
#pragma once

struct PackedPlace {
    BDtype type;
    long long strip, word, scale; // the last two count within the strip
    int shift;

    __device__ PackedPlace(BDtype type, bool gate, unsigned n, unsigned scale_group, unsigned column, unsigned k) : type(type) {
        const unsigned row = gate ? column % n % 8 + column / n * 8 : column % 16, half = row / 8, lane = row % 8 * 4 + k % 8 / 2, far = k / 8 % 2;
        strip = gate ? column % n / 8 : column / 16;
        scale = k / scale_group * 16 + row % 8 * 2 + half;
        word = type == BDtype::i8 ? k / 32 * 128LL + lane * 4 + k / 16 % 2 * 2 + far : k / 64 * 128LL + lane * 4 + k / 16 % 4;
        shift = type == BDtype::i8 ? 16 * half + 8 * (k % 2) : 16 * (k % 2) + 8 * far + 4 * half;
    }

    __device__ int middle() const { return type == BDtype::i8 ? 128 : 8; }

    // The weight before its scale.
    __device__ float value(unsigned bits, float offset) const {
        const int code = bits >> shift & (2 * middle() - 1), exponent = code >> 1 & 3;
        if (type != BDtype::e2m1) return code - offset;
        return (code & 8 ? -0.5f : 0.5f) * (exponent == 0 ? code & 1 : (2 + (code & 1)) << (exponent - 1));
    }
};
