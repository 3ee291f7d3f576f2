// Programmatic dependent launch (sm_90 and later): a kernel starts, and gets ready, while the one
// before it in the stream is still running.
// Reads: overlap.
#pragma once
#include "basics.cuh"

// Every thread calls this before it reads or writes global memory. Prefetches may come earlier.
INLINE void await_previous_kernel() {
    //% if overlap ~= "off" then
    asm volatile("griddepcontrol.wait;" ::: "memory");
    //% end
    //% if overlap == "entry" then
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
    //% end
}

// Starts bringing whole 16-byte units into the L2 cache.
INLINE void prefetch_bytes(const void *address, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(address), "r"(bytes) : "memory");
#endif
}
