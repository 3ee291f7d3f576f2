// What a block needs when its warps have different jobs, such as loading and multiplying.
#pragma once
#include "basics.cuh"

// The shuffle shows the compiler that a branch on the result keeps a warp together.
INLINE unsigned warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// Warpgroups can trade registers, so that those with the accumulators have more than an equal share.
template <int COUNT> INLINE void shrink_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT)); }
template <int COUNT> INLINE void grow_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT)); }

// One of the block's numbered barriers, for THREADS threads. It says whether any of them voted.
template <int THREADS> INLINE bool sync_some(unsigned barrier, bool vote) {
    unsigned any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, %3, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any) : "r"(unsigned(vote)), "r"(barrier), "n"(THREADS) : "memory");
    return any;
}
