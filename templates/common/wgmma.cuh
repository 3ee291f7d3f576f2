// A warpgroup's asynchronous tensor-core product (sm_90a), with B in shared memory, and A there or in registers.
#pragma once
#include "roles.cuh"

// An operand in panels of rows of ROW_BYTES, swizzled as TMA writes them and aligned to eight rows.
// `panel_bytes` is the distance between panels, which only a transposed operand uses.
template <int ROW_BYTES = 128> INLINE unsigned long long operand_descriptor(unsigned address, unsigned panel_bytes) {
    static_assert(ROW_BYTES == 128 || ROW_BYTES == 64, "a swizzle's width");
    constexpr unsigned long long eight_rows = 8 * ROW_BYTES >> 4, swizzle = ROW_BYTES == 128 ? 1 : 2;
    return (address & 0x3ffff) >> 4 | panel_bytes >> 4 << 16 | eight_rows << 32 | swizzle << 62;
}

// A K-major operand without a swizzle. It lies in planes, each of which has 16 bytes of k for one row after another.
// So it may start at any row: `skipped` counts 16-byte units from the address, and costs one addition.
INLINE unsigned long long planar_descriptor(unsigned address, unsigned plane_rows, unsigned skipped) {
    constexpr unsigned long long eight_rows = 8;
    return ((address & 0x3ffff) >> 4) + (plane_rows << 16) + skipped | eight_rows << 32;
}

INLINE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> INLINE void wgmma_await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the accumulators across this point, into a product in flight.
template <int COUNT> INLINE void pin(float (&accumulators)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(accumulators[i]) :: "memory");
}

template <int COUNT> INLINE void pin(int (&accumulators)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+r"(accumulators[i]) :: "memory");
}

// Stores four 8 x 8 matrices. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool TRANSPOSE = false> INLINE void store_matrices(unsigned row, const unsigned (&from)[4]) {
    //% for _, variant in ipairs({ { "if constexpr (TRANSPOSE)", ".trans" }, { "else", "" } }) do
    @(variant[1])
        asm volatile("stmatrix.sync.aligned.m8n8.x4@(variant[2]).shared.b16 [%0], {%1, %2, %3, %4};"
                     :: "r"(row), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]) : "memory");
    //% end
}

//% -- The instruction names each of its n / 2 registers, so it is written out for one width. Only
//% -- 16-bit operands can be transposed. With `a_in_registers`, a warp holds its 16 rows of A as for mma.sync.
//% function define_wgmma(name, type, n, transpose_a, transpose_b, a_in_registers)
//%   local function four(pattern, first)
//%     return (pattern:rep(4, ", ")):format(first, first + 1, first + 2, first + 3)
//%   end
//%   local k = ({ e4m3 = 32, i8 = 32, tf32 = 8 })[type] or 16
//%   local whole = type == "i8"
//%   local transposes = k ~= 16 and "" or (a_in_registers and "" or transpose_a and ", 1" or ", 0") .. (transpose_b and ", 1" or ", 0")
// accumulators (64 x @(n)) = a (64 x @(k)) * b (@(k) x @(n)), plus the old accumulators if it `adds`.
INLINE void @(name)(@(whole and "int" or "float") *accumulators, @(a_in_registers and "const unsigned *a" or "unsigned long long a"), unsigned long long b, bool adds) {
    asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %@(n // 2 + 1), 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n@(n)k@(k).@(whole and "s32.s8.s8" or ("f32.%s.%s"):format(type, type)) {"
    //% for i = 0, n // 2 - 1, 4 do
                 "@(four("%%%d", i))@(i + 4 < n // 2 and ", " or "")"
    //% end
                 "}, @(a_in_registers and "{" .. four("%%%d", n // 2 + 2) .. "}" or "%" .. n // 2 + 2), %@(n // 2), adds@(whole and "" or ", 1, 1")@(transposes); }"
    //% for i = 0, n // 2 - 1, 4 do
                 @(i == 0 and ":" or ",") @(four(whole and '"+r"(accumulators[%d])' or '"+f"(accumulators[%d])', i))
    //% end
                 : "l"(b), "r"(unsigned(adds)), @(a_in_registers and four('"r"(a[%d])', 0) or '"l"(a)'));
}
//% end
