// A warpgroup's asynchronous tensor-core product (sm_90a), with both operands in shared memory.
#pragma once
#include "basics.cuh"

// An operand in panels of 128-byte rows, swizzled as TMA writes them and aligned to 1,024 bytes.
// `panel_bytes` is the distance between panels, which only a transposed operand uses.
INLINE unsigned long long operand_descriptor(unsigned address, unsigned panel_bytes) {
    constexpr unsigned long long eight_rows = 1024 >> 4, swizzle_128 = 1;
    return (address & 0x3ffff) >> 4 | panel_bytes >> 4 << 16 | eight_rows << 32 | swizzle_128 << 62;
}

INLINE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> INLINE void wgmma_await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sums across this point, into a product in flight.
template <int COUNT> INLINE void pin(float (&sums)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(sums[i]) :: "memory");
}

// Warpgroups can trade registers, so that those with the sums have more than an equal share.
template <int COUNT> INLINE void shrink_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT)); }
template <int COUNT> INLINE void grow_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT)); }

// A barrier for the first THREADS threads of the block, which says whether any of them voted.
template <int THREADS> INLINE bool sync_first_threads(bool vote) {
    unsigned any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, 1, %2, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any) : "r"(unsigned(vote)), "n"(THREADS) : "memory");
    return any;
}

// Stores four 8 x 8 matrices. Lane l gives the address of row l % 8 of matrix l / 8.
INLINE void store_matrices(unsigned row, const unsigned (&from)[4]) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(row), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]) : "memory");
}

//% -- The instruction names each of its n / 2 registers, so it is written out for one width.
//% function define_wgmma(type, n, transpose_a, transpose_b)
//%   local function four(pattern, first)
//%     return (pattern:rep(4, ", ")):format(first, first + 1, first + 2, first + 3)
//%   end
// sums (64 x @(n)) += a (64 x 16) * b (16 x @(n))
INLINE void wgmma(float *sums, unsigned long long a, unsigned long long b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n@(n)k16.f32.@(type).@(type) {"
    //% for i = 0, n // 2 - 1, 4 do
                 "@(four("%%%d", i))@(i + 4 < n // 2 and ", " or "")"
    //% end
                 "}, %@(n // 2), %@(n // 2 + 1), 1, 1, 1, @(transpose_a and 1 or 0), @(transpose_b and 1 or 0);"
    //% for i = 0, n // 2 - 1, 4 do
                 @(i == 0 and ":" or ",") @(four('"+f"(sums[%d])', i))
    //% end
                 : "l"(a), "l"(b));
}
//% end
