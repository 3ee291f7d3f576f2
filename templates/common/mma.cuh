// A warp's tensor-core product (sm_80 and later), for 16-bit inputs and f32 sums.
//
// Of a 16 x 8 block of sums, lane l holds four: columns 2 * (l % 4) and the next, in row l / 4 and
// then in row l / 4 + 8. wgmma lays its sums out the same way.
#pragma once
#include "basics.cuh"
#include "narrow.cuh"

// Loads four 8 x 8 matrices. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool TRANSPOSE> INLINE void load_matrices(unsigned (&to)[4], const void *row) {
    //% for _, variant in ipairs({ { "if constexpr (TRANSPOSE)", ".trans" }, { "else", "" } }) do
    @(variant[1])
        asm volatile("ldmatrix.sync.aligned.m8n8.x4@(variant[2]).shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)) : "memory");
    //% end
}

// sums (16 x 8) += a (16 x 16) * b (16 x 8). The first argument only selects the type.
//% for _, type in ipairs({ "f16", "bf16" }) do
INLINE void mma(@(type), float *sums, const unsigned *a, const unsigned *b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.@(type).@(type).f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
//% end
