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
