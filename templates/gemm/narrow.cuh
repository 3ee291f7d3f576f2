// What the families for narrow weights share. They compute the transposed product: the weights are the tensor cores' A,
// decoded in registers, and the rows of our A are their B. The packed format (docs/weights.md) has each lane's codes for
// several instructions in one 16-byte vector.
//
// A strip is 16 of B's columns, or with a gate the same 8 of each half. So a lane holds both halves of its column.
// Reads: p.dtype, p.b_dtype, p.symmetric, p.scale_group, p.scale_groups, p.strips, p.k_blocks.
#pragma once
#include "combine.cuh"
#include "epilogue.cuh"

typedef TypeA T;
typedef Vector<unsigned, 4> Codes;

constexpr int BITS = @(p.b_dtype == "i8" and 8 or 4), PER_VECTOR = 16 / BITS; // instructions that one vector of codes serves
constexpr bool SYMMETRIC = @(p.symmetric), IS_F16 = @(p.dtype == "f16");
constexpr int SCALE_GROUP = @(p.scale_group), SCALE_GROUPS = @(p.scale_groups), ALL_STRIPS = @(p.strips), K_BLOCKS = @(p.k_blocks);
constexpr int STRIP_COLUMNS = 16 / HALVES, TILE_STRIPS = TILE_N / STRIP_COLUMNS, STEP_GROUPS = ceil_div(TILE_K, SCALE_GROUP);
static_assert(K_BLOCKS * 128 % TILE_K == 0 && (TILE_K % SCALE_GROUP == 0 || SCALE_GROUP % TILE_K == 0), "a step is whole groups, or lies in one");

// A step of the tile's strips in shared memory: all their codes, then their scales, then their offsets.
struct Packed {
    static constexpr int CODE_BYTES = 2 * BITS * TILE_K, SCALE_BYTES = 32 * STEP_GROUPS, OFFSET_BYTES = SYMMETRIC ? 0 : 16 * STEP_GROUPS; // of a strip
    static constexpr int SCALES = TILE_STRIPS * CODE_BYTES, OFFSETS = SCALES + ceil_div(TILE_STRIPS * SCALE_BYTES, 128) * 128;
    static constexpr int BYTES = OFFSETS + ceil_div(TILE_STRIPS * OFFSET_BYTES, 128) * 128;
};

// Two 16-bit floats at a time, with one rounding.
INLINE unsigned fma_pairs(unsigned a, unsigned b, unsigned c) {
    unsigned result;
    asm("fma.rn.@(p.dtype)x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
}

// Any function of three words' bits, in one instruction. Left to itself, the compiler takes one for each constant.
constexpr int FIRST = 0xf0, SECOND = 0xcc, THIRD = 0xaa; // its arguments, in a truth table
template <int TABLE> INLINE unsigned bitwise(unsigned a, unsigned b, unsigned c) {
    unsigned result;
    asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c), "n"(TABLE));
    return result;
}

INLINE unsigned masked_into(unsigned a, unsigned mask, unsigned bits) { return bitwise<FIRST & SECOND | THIRD>(a, mask, bits); }

constexpr unsigned BOTH = 0x00010001, SIGNS = 0x8000 * BOTH, ONES = (IS_F16 ? 0x3c00 : 0x3f80) * BOTH;
constexpr unsigned WHOLE = (IS_F16 ? 0x6400 : 0x4300) * BOTH; // 1,024 or 128: the numbers from there on are whole, one for each bit pattern
INLINE unsigned add_pairs(unsigned a, unsigned b) { return fma_pairs(a, ONES, b); }
INLINE unsigned multiply_pairs(unsigned a, unsigned b) { return fma_pairs(a, b, SIGNS); }

// Turns a lane's codes for one strip into weights. A code is masked into a float's low bits, and the offset is then
// taken off exactly. The scale is the only rounding.
struct Decoder {
    Codes codes;
    unsigned scales[2], negated[2]; // of the lane's two columns, in both halves of a word

    INLINE void read_group(const unsigned char *packed, unsigned strip, int group) {
        const unsigned place = (strip * STEP_GROUPS + group) * 8 + threadIdx.x % 32 / 4;
        const unsigned pair = reinterpret_cast<const unsigned *>(packed + Packed::SCALES)[place];
        const unsigned offsets = SYMMETRIC ? 0x0101 << (BITS - 1) : reinterpret_cast<const unsigned short *>(packed + Packed::OFFSETS)[place];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const unsigned offset = __byte_perm(offsets, 0, i ? 0x4141 : 0x4040);
            scales[i] = __byte_perm(pair, 0, i ? 0x3232 : 0x1010);
            negated[i] = (BITS == 8 && !IS_F16 ? less_128(offset) : offset | WHOLE) ^ SIGNS;
        }
    }

    // bf16 has room for seven bits of a code, so the eighth decides what is taken off.
    static INLINE unsigned less_128(unsigned codes) { return add_pairs(masked_into(codes, 0x7f * BOTH, WHOLE), bitwise<~FIRST & SECOND | THIRD>(codes, 0x80 * BOTH, WHOLE | SIGNS)); }

    // Register i of the instruction's A, before its scale.
    INLINE unsigned unscaled(int instruction, int i) const {
        //% if p.b_dtype == "e2m1" then
        // The exponent's two bits go to the bottom of the wider one, which makes the value smaller by a power of two.
        const unsigned pair = codes.at[instruction] >> 4 * i;
        return multiply_pairs((pair & 7 * BOTH) << (IS_F16 ? 9 : 6) | pair << 12 & SIGNS, (IS_F16 ? 0x7400 : 0x7e80) * BOTH);
        //% elseif p.b_dtype == "i4" then
        return add_pairs(masked_into(codes.at[instruction] >> 4 * i, 15 * BOTH, WHOLE), negated[i % 2]);
        //% else
        const unsigned pair = __byte_perm(codes.at[2 * instruction + i / 2], WHOLE, i % 2 ? 0x5352 : 0x5150);
        return add_pairs(IS_F16 ? pair : less_128(pair), negated[i % 2]);
        //% end
    }

    // Makes the A of the instruction that starts `k` terms into the step. Calls come in order, from `first_k` on, which is
    // a multiple of 64. The rest are constants.
    INLINE void decode(const unsigned char *packed, unsigned strip, unsigned first_k, int k, unsigned (&fragment)[4]) {
        if (k % SCALE_GROUP == 0) read_group(packed, strip, (first_k + k) / SCALE_GROUP);
        if (k / 16 % PER_VECTOR == 0) codes = reinterpret_cast<const Codes *>(packed + strip * Packed::CODE_BYTES + 2 * BITS * (first_k + k))[threadIdx.x % 32];
#pragma unroll
        for (int i = 0; i < 4; i++) fragment[i] = multiply_pairs(unscaled(k / 16 % PER_VECTOR, i), scales[i % 2]);
    }
};

// Stores a warp's accumulators for one strip of the tile, which are TILE_M / 2 for each lane.
INLINE void store_transposed(const Problem &problem, const Piece &piece, unsigned strip, const float *accumulators) {
    const int row = piece.row + threadIdx.x % 4 * 2, column = piece.column + strip * STRIP_COLUMNS + threadIdx.x % 32 / 4;
#pragma unroll
    for (int i = 0; i < TILE_M / 2; i++)
        if (HALVES == 1 || i % 4 < 2) OutputVector<1>(problem, piece.batch, row + i / 4 * 8 + i % 2, column + i % 4 / 2 * 8).store(accumulators + i, 2);
}
