// A warp's tensor-core product. It is the same for every type when k is counted in words, a word
// being a register's worth of elements. Of A (16 x 8 words), lane l holds word l % 4 of rows l / 4 and
// l / 4 + 8, then word l % 4 + 4 of each. Of B (8 words x 8), it holds those two words of column l / 4.
//
// Of a 16 x 8 block of accumulators, lane l holds four: columns 2 * (l % 4) and the next, in row l / 4 and
// then in row l / 4 + 8. wgmma lays its accumulators out the same way.
#pragma once
#include "basics.cuh"
#include "narrow.cuh"
#include "split.cuh"

// Loads four 8 x 8 matrices. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool TRANSPOSE> INLINE void load_matrices(unsigned (&to)[4], const void *row) {
    //% for _, variant in ipairs({ { "if constexpr (TRANSPOSE)", ".trans" }, { "else", "" } }) do
    @(variant[1])
        asm volatile("ldmatrix.sync.aligned.m8n8.x4@(variant[2]).shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)) : "memory");
    //% end
}

//% local function instruction(name, type, k)
INLINE void @(name)(float *accumulators, const unsigned *a, const unsigned *b) {
    asm("mma.sync.aligned.m16n8k@(k).row.col.f32.@(type).@(type).f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

//% end
//% -- Writes Word, and mma(accumulators, a, b), which adds a * b to the accumulators. For f32 they are f64.
//% function define_mma(dtype, capability)
typedef @(dtype == "f64" and "double" or "unsigned") Word;

//%   if dtype == "f64" or dtype == "f32" then
INLINE void mma(double *accumulators, const double *a, const double *b) {
//%     if capability >= 90 then
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(accumulators[0]), "+d"(accumulators[1]), "+d"(accumulators[2]), "+d"(accumulators[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
//%     else
#pragma unroll
    for (int i = 0; i < 4; i++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(accumulators[i % 2 * 2]), "+d"(accumulators[i % 2 * 2 + 1]) : "d"(a[i]), "d"(b[i / 2]));
//%     end
}
//%     if capability >= 90 then

// Two products in one instruction.
INLINE void mma_twice(double *accumulators, const Word *a, const Word *next_a, const Word *b, const Word *next_b) {
    const auto wide = [](Word word) { return double(@(dtype == "f32" and "__uint_as_float(word)" or "word")); };
    asm("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};"
        : "+d"(accumulators[0]), "+d"(accumulators[1]), "+d"(accumulators[2]), "+d"(accumulators[3])
        : "d"(wide(a[0])), "d"(wide(a[1])), "d"(wide(a[2])), "d"(wide(a[3])), "d"(wide(next_a[0])), "d"(wide(next_a[1])), "d"(wide(next_a[2])), "d"(wide(next_a[3])),
          "d"(wide(b[0])), "d"(wide(b[1])), "d"(wide(next_b[0])), "d"(wide(next_b[1])));
}
//%     end
//%     if dtype == "f32" then

// Widening is exact, and so is the product of two widened f32s.
INLINE void mma(double *accumulators, const Word *a, const Word *b) {
    double wide[6];
#pragma unroll
    for (int i = 0; i < 6; i++) wide[i] = __uint_as_float(i < 4 ? a[i] : b[i - 4]);
    mma(accumulators, wide, wide + 4);
}
//%     end
//%   elseif dtype == "i8" then
INLINE void mma(int *accumulators, const Word *a, const Word *b) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(accumulators[0]), "+r"(accumulators[1]), "+r"(accumulators[2]), "+r"(accumulators[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
//%   elseif capability < 80 then
INLINE void mma(float *accumulators, const Word *a, const Word *b) {
#pragma unroll
    for (int i = 0; i < 2; i++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3]) : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
}
//%   elseif dtype == "e4m3" then
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 4
#error "e4m3 through mma.sync needs NVRTC 12.4 or later: install a later CUDA toolkit"
#endif
//%     instruction("mma_e4m3", "e4m3", 32)
// The instruction keeps only about 14 bits of a sum, so the running accumulators stay outside it.
INLINE void mma(float *accumulators, const Word *a, const Word *b) {
    float part[4] = {};
    mma_e4m3(part, a, b);
#pragma unroll
    for (int i = 0; i < 4; i++) accumulators[i] += part[i];
}
//%   elseif dtype == "tf32" then
//%     instruction("mma_tf32", "tf32", 8)
INLINE void mma(float *accumulators, const Word *a, const Word *b) {
    Word rounded[6];
#pragma unroll
    for (int i = 0; i < 6; i++) rounded[i] = to_tf32(__uint_as_float(i < 4 ? a[i] : b[i - 4]));
    mma_tf32(accumulators, rounded, rounded + 4);
}
//%   elseif dtype == "f32x3" then
//%     instruction("mma_tf32", "tf32", 8)
// The instruction rounds towards zero, so the small terms come first and the running accumulators stay outside it.
INLINE void mma(float *accumulators, const Word *a, const Word *b) {
    Word high[6], low[6];
#pragma unroll
    for (int i = 0; i < 6; i++) {
        const Split split(__uint_as_float(i < 4 ? a[i] : b[i - 4]));
        high[i] = __float_as_uint(split.high), low[i] = to_tf32(split.low);
    }
    float part[4] = {};
    mma_tf32(part, low, high + 4);
    mma_tf32(part, high, low + 4);
    mma_tf32(part, high, high + 4);
#pragma unroll
    for (int i = 0; i < 4; i++) accumulators[i] += part[i];
}
//%   else
//%     instruction("mma", dtype, 16)
//%   end
//% end
