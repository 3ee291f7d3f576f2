// Hopper's Tensor Memory Accelerator (TMA) and the barriers that it signals. Shared memory is named by its 32-bit
// address throughout.
#pragma once
#include "basics.cuh"

// The driver's CUtensorMap. A kernel takes it as `const __grid_constant__ TensorMap`.
struct alignas(64) TensorMap {
    unsigned long long opaque[16];
};

INLINE void prefetch_map(const TensorMap &map) { asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory"); }

// Makes this thread's writes to shared memory visible to TMA and the tensor cores.
INLINE void fence_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Makes new barriers visible to the cluster and TMA.
INLINE void fence_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    fence_async();
}

// A phase ends when all arrivals and all expected bytes have come.
struct Barrier {
    static constexpr int BYTES = 8;
    unsigned address;

    INLINE void init(int arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(address), "r"(arrivals) : "memory");
    }

    INLINE void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(address) : "memory");
    }

    // Arrives at this barrier's twin in a block of the cluster.
    INLINE void arrive_in(unsigned block) const {
        asm volatile("{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;\n"
                     "  mbarrier.arrive.shared::cluster.b64 _, [twin]; }" :: "r"(address), "r"(block) : "memory");
    }

    INLINE void arrive_expecting(int bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(address), "r"(bytes) : "memory");
    }

    // Arrives once all of this thread's cp.async copies so far have landed.
    INLINE void arrive_after_copies() const {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(address) : "memory");
    }

    // Waits until the phase of this parity has ended. A new barrier counts as having ended an odd one.
    INLINE void wait(unsigned parity) const {
        asm volatile("{ .reg .pred ended;\n"
                     "  AGAIN: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                     "  @!ended bra AGAIN; }" :: "r"(address), "r"(parity) : "memory");
    }
};

// Loads whole 16-byte units that lie together, and counts them on the barrier.
INLINE void bulk_load(unsigned shared, const void *global, unsigned bytes, Barrier barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(shared), "l"(global), "r"(bytes), "r"(barrier.address) : "memory");
}

// A place in a ring of buffers, with the parity of the lap.
template <int STAGES> struct RingPosition {
    unsigned stage = 0, parity = 0;

    INLINE void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }

    INLINE void skip(unsigned count) {
        parity ^= (stage + count) / STAGES % 2;
        stage = (stage + count) % STAGES;
    }
};

//% -- Writes the instructions for tensors of one rank. A box is named by its corner, innermost first.
//% function define_tma(rank)
//%   local places, values = {}, {}
//%   for i = 1, rank do places[i], values[i] = "%" .. i, ('"r"(corner.at[%d])'):format(i - 1) end
//%   local box, operands = "[%0, {" .. table.concat(places, ", ") .. "}]", '"l"(&map), ' .. table.concat(values, ", ")
// Loads a box, zero outside the tensor, into each of the cluster's BLOCKS blocks, and counts its bytes
// on the barrier in each.
template <int BLOCKS> INLINE void tma_load(unsigned shared, const TensorMap &map, Corner<@(rank)> corner, Barrier barrier) {
    if constexpr (BLOCKS == 1)
        asm volatile("cp.async.bulk.tensor.@(rank)d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%@(rank + 1)], @(box), [%@(rank + 2)];"
                     :: @(operands), "r"(shared), "r"(barrier.address) : "memory");
    else
        asm volatile("cp.async.bulk.tensor.@(rank)d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                     " [%@(rank + 1)], @(box), [%@(rank + 2)], %@(rank + 3);"
                     :: @(operands), "r"(shared), "r"(barrier.address),
                        "h"((unsigned short)((1 << BLOCKS) - 1)) : "memory");
}

// Starts bringing a box into the L2 cache.
INLINE void tma_prefetch(const TensorMap &map, Corner<@(rank)> corner) {
    asm volatile("cp.async.bulk.prefetch.tensor.@(rank)d.L2.global @(box);" :: @(operands) : "memory");
}

// Stores the part of a box that is inside the tensor.
INLINE void tma_store(unsigned shared, const TensorMap &map, Corner<@(rank)> corner) {
    asm volatile("cp.async.bulk.tensor.@(rank)d.global.shared::cta.bulk_group @(box), [%@(rank + 1)];\n"
                 "cp.async.bulk.commit_group;" :: @(operands), "r"(shared) : "memory");
}
//% end

// Waits until at most PENDING of this thread's stores are still reading shared memory.
template <int PENDING> INLINE void await_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory");
}

// Where TMA keeps a byte of a box whose rows have ROW_BYTES, swizzled by that width.
template <int ROW_BYTES> INLINE unsigned swizzled(unsigned offset) {
    return offset ^ (offset >> 3 & (ROW_BYTES - 16));
}
