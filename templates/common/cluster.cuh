// Blocks of a cluster (sm_90 and later) can wait for each other, and read each other's shared memory.
#pragma once
#include "basics.cuh"

// A barrier for all the threads of a cluster. It orders no ordinary memory accesses.
INLINE void cluster_meet() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

// A barrier for all the threads of a cluster, after which each sees what the others wrote before it.
INLINE void cluster_sync() { asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory"); }

// Where a block of the cluster has what this block has at `address`.
INLINE unsigned address_in(unsigned block, unsigned address) {
    unsigned twin;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(twin) : "r"(address), "r"(block));
    return twin;
}

template <typename T, int N> INLINE Vector<T, N> read_in_cluster(unsigned address) {
    if constexpr (sizeof(T) == 4) {
        Vector<float, N> part;
        if constexpr (N == 4) {
            asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                         : "=f"(part.at[0]), "=f"(part.at[1]), "=f"(part.at[2]), "=f"(part.at[3]) : "r"(address) : "memory");
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) asm volatile("ld.shared::cluster.f32 %0, [%1];" : "=f"(part.at[i]) : "r"(address + 4 * i) : "memory");
        }
        return bits_as<Vector<T, N>>(part);
    } else {
        Vector<T, N> part;
#pragma unroll
        for (int i = 0; i < N; i++) asm volatile("ld.shared::cluster.f64 %0, [%1];" : "=d"(part.at[i]) : "r"(address + 8 * i) : "memory");
        return part;
    }
}
