// A ring of stages that producer warps fill by cp.async while consumer warps read it. Each warp goes at its own pace,
// and the producers run ahead into the next tile.
#pragma once
#include "async_copy.cuh"
#include "roles.cuh"
#include "tma.cuh"

template <int STAGES, int PRODUCERS, int CONSUMERS> struct Feed {
    static constexpr int BYTES = 2 * STAGES * Barrier::BYTES;
    unsigned barriers;
    RingPosition<STAGES> ring;

    INLINE Barrier full(unsigned stage) const { return {barriers + stage * Barrier::BYTES}; }
    INLINE Barrier empty(unsigned stage) const { return full(STAGES + stage); }

    // A stage is full after each producer thread's copies and its ordinary stores. Every thread arrives for itself,
    // so that the order of its accesses does not depend on another lane's.
    INLINE void init() const {
        if (threadIdx.x == 0) {
#pragma unroll
            for (int stage = 0; stage < STAGES; stage++) full(stage).init(2 * PRODUCERS), empty(stage).init(CONSUMERS);
        }
        __syncthreads();
    }

    // The two halves of run_pipeline, with the same callbacks.
    template <typename Fetch> INLINE void produce(int steps, Fetch fetch) {
#pragma unroll 1
        for (int step = 0; step < steps; step++, ring.advance()) {
            empty(ring.stage).wait(ring.parity ^ 1);
            fetch(ring.stage, step);
            full(ring.stage).arrive_after_copies();
            full(ring.stage).arrive();
        }
    }

    template <int SLICES, typename Load, typename Multiply> INLINE void consume(int steps, Load load, Multiply multiply) {
#pragma unroll 1
        for (int step = 0; step < steps; step++, ring.advance()) {
            full(ring.stage).wait(ring.parity);
            load(ring.stage, 0);
#pragma unroll
            for (int slice = 0; slice < SLICES - 1; slice++) load(ring.stage, slice + 1), multiply(slice);
            empty(ring.stage).arrive();
            multiply(SLICES - 1);
        }
    }
};
