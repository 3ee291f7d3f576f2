// GEMM on Hopper's tensor cores, for f16 and bf16 with 16-byte strides. Blocks stay resident and take
// one tile_m x tile_n patch of C after another. In each, one producer thread has the copy engine fill
// a ring of stages, and the consumer warpgroups multiply straight from there. The producer runs on
// into the next patch while they store the last one. Two blocks in a cluster take neighbouring
// patches, and each loads half of the operand that they share for both.
#include "../common/tma.cuh"
#include "../common/wgmma.cuh"
#include "problem.cuh"

constexpr int CONSUMERS = @(consumers), THREADS = @(threads);
constexpr int CLUSTER_M = @(cluster_m), CLUSTER_N = @(cluster_n), CLUSTER = CLUSTER_M * CLUSTER_N;
constexpr int STAGING = @(staging), STORE_WIDTH = @(store_width);
constexpr int STRIPS = TILE_M / CONSUMERS / 64; // of 16 rows, for each consumer warp
constexpr int STRIP = TILE_N / 2;               // a lane's sums in one
static_assert(TILE_K * sizeof(T) == 128 && (CLUSTER_M == 1 || CLUSTER_N == 1), "see Operand");

//% define_wgmma(p.dtype, tile_n, not a_k_inner, not b_k_inner)

// A tile of EXTENT positions (rows of A, columns of B), as panels of 128-byte rows. With k inner that
// is one panel, with a row for each position; otherwise a panel has 64 positions and a row for each k.
// Each of the SHARERS blocks that need the tile loads some rows of every panel.
template <int EXTENT, bool K_INNER, int SHARERS> struct Operand {
    static constexpr int BYTES = EXTENT * 128, ROWS = K_INNER ? EXTENT : TILE_K, PANEL_BYTES = ROWS * 128;
    static_assert(BYTES % PANEL_BYTES == 0 && ROWS % (8 * SHARERS) == 0, "the swizzle repeats every 8 rows");

    static INLINE void fetch(unsigned tile, const TensorMap &map, int position, int k, int batch, unsigned rank, Barrier full) {
        const int row = rank % SHARERS * (ROWS / SHARERS);
#pragma unroll
        for (int panel = 0; panel < BYTES / PANEL_BYTES; panel++)
            tma_load<SHARERS>(tile + panel * PANEL_BYTES + row * 128, map, K_INNER ? k : position + 64 * panel,
                              (K_INNER ? position : k) + row, batch, full);
    }

    // `position` is a multiple of 64.
    static INLINE unsigned long long describe(unsigned tile, int position, int k) {
        return operand_descriptor(tile + position * 128, PANEL_BYTES) + (k * (K_INNER ? sizeof(T) : 128) >> 4);
    }
};

typedef Operand<TILE_M, A_K_INNER, CLUSTER_N> OperandA;
typedef Operand<TILE_N, B_K_INNER, CLUSTER_M> OperandB;

// Shared memory: the stages, each consumer warp's STAGING boxes of C, then the barriers.
struct Layout {
    static constexpr int STAGE_BYTES = OperandA::BYTES + OperandB::BYTES, BOX_BYTES = 16 * STORE_WIDTH * sizeof(T);
    unsigned base;

    INLINE unsigned a(unsigned stage) const { return base + stage * STAGE_BYTES; }
    INLINE unsigned b(unsigned stage) const { return a(stage) + OperandA::BYTES; }
    INLINE unsigned box(unsigned warp, unsigned slot) const { return a(STAGES) + (warp * STAGING + slot) * BOX_BYTES; }
    INLINE Barrier full(unsigned stage) const { return {box(4 * CONSUMERS, 0) + stage * Barrier::BYTES}; }
    INLINE Barrier empty(unsigned stage) const { return full(STAGES + stage); }
};

// Calls `work` for each of this block's pieces.
template <typename Work> INLINE void for_each_piece(const Problem &problem, Work work) {
    const Schedule<CLUSTER_M, CLUSTER_N> schedule(problem);
    for (unsigned index = blockIdx.x / CLUSTER; index < schedule.count; index += gridDim.x / CLUSTER)
        work(schedule.piece(index, blockIdx.x % CLUSTER));
}

INLINE void produce(const Problem &problem, Layout layout, const TensorMap &map_a, const TensorMap &map_b) {
    RingPosition<STAGES> ring;
    for_each_piece(problem, [&](const Piece &piece) {
#pragma unroll 1
        for (int step = 0; step < piece.steps; step++, ring.advance()) {
            const Barrier full = layout.full(ring.stage);
            const int k = piece.first_k + step * TILE_K;
            layout.empty(ring.stage).wait(ring.parity ^ 1);
            full.arrive_expecting(Layout::STAGE_BYTES);
            OperandA::fetch(layout.a(ring.stage), map_a, piece.row, k, piece.batch, blockIdx.x, full);
            OperandB::fetch(layout.b(ring.stage), map_b, piece.column, k, piece.batch, blockIdx.x, full);
        }
    });
}

struct Consumer {
    Layout layout;
    unsigned warp, lane;
    RingPosition<STAGES> ring;
    RingPosition<STAGING> slot;

    // Any producer of the cluster may write to the stage next, so each must hear.
    INLINE void release(unsigned stage) const {
        if constexpr (CLUSTER == 1) {
            if (lane == 0) layout.empty(stage).arrive();
        } else if (lane < CLUSTER) {
            layout.empty(stage).arrive_in(lane);
        }
    }

    // One step stays in flight, so a stage is released a step late.
    INLINE void multiply(int steps, float (&sums)[STRIPS * STRIP]) {
        unsigned previous = 0;
        pin(sums);
#pragma unroll 1
        for (int step = 0; step < steps; step++, ring.advance()) {
            layout.full(ring.stage).wait(ring.parity);
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < TILE_K; k += 16) {
#pragma unroll
                for (int i = 0; i < STRIPS; i++)
                    wgmma(sums + i * STRIP, OperandA::describe(layout.a(ring.stage), 64 * (warp / 4 * STRIPS + i), k),
                          OperandB::describe(layout.b(ring.stage), 0, k));
            }
            wgmma_commit();
            wgmma_await<1>();
            if (step > 0) release(previous);
            previous = ring.stage;
        }
        wgmma_await<0>();
        pin(sums);
        if (steps > 0) release(previous);
    }

    // Each warp has boxes of its own, so it waits for no other.
    INLINE void store_box(const Problem &problem, const TensorMap &map_c, int batch, int row, int column, const float *sums) {
        const unsigned box = layout.box(warp, slot.stage);
        slot.advance();
        if (lane == 0) await_stores<(STAGING > 0 ? STAGING - 1 : 0)>();
        __syncwarp();
#pragma unroll
        for (int c = 0; c < STORE_WIDTH; c += 16) {
            unsigned pairs[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                float values[2];
                Run<2>(problem, batch, row + lane / 4 + i % 2 * 8, column + c + i / 2 * 8 + lane % 4 * 2)
                    .finish(problem, sums + c / 2 + 2 * i, values);
                pairs[i] = pack<T>(values[0], values[1]);
            }
            const unsigned offset = (lane % 16 * STORE_WIDTH + c + lane / 16 * 8) * sizeof(T);
            store_matrices(box + swizzled<STORE_WIDTH * sizeof(T)>(offset), pairs);
        }
        fence_async();
        __syncwarp();
        if (lane == 0) tma_store(box, map_c, column, row, batch);
    }

    INLINE void store(const Problem &problem, const TensorMap &map_c, const Piece &piece, const float *sums) {
#pragma unroll
        for (int i = 0; i < STRIPS; i++) {
            const int row = piece.row + 64 * (warp / 4 * STRIPS + i) + warp % 4 * 16;
            if constexpr (STAGING == 0) {
                store_strip<TILE_N>(problem, piece.batch, row, piece.column, sums + i * STRIP, lane);
            } else {
#pragma unroll
                for (int c = 0; c < TILE_N; c += STORE_WIDTH)
                    store_box(problem, map_c, piece.batch, row, piece.column + c, sums + i * STRIP + c / 2);
            }
        }
    }

    INLINE void run(const Problem &problem, const TensorMap &map_c) {
        for_each_piece(problem, [&](const Piece &piece) {
            float sums[STRIPS * STRIP] = {};
            multiply(piece.steps, sums);
            if (combine_splits<128 * CONSUMERS>(problem, piece, sums, threadIdx.x,
                                                [](bool vote) { return sync_first_threads<128 * CONSUMERS>(vote); }))
                store(problem, map_c, piece, sums);
        });
        if (STAGING > 0 && lane == 0) await_stores<0>();
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, @(resident))
gemm(const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b,
     const __grid_constant__ TensorMap map_c, PROBLEM_PARAMETERS) {
    extern __shared__ __align__(1024) unsigned char shared[];
    const Problem problem = PROBLEM;
    const Layout layout = {shared_address(shared)};
    const unsigned warp = __shfl_sync(~0u, threadIdx.x / 32, 0); // shows the compiler that it is uniform
    const bool produces = threadIdx.x == 128 * CONSUMERS;

    if (produces) {
        prefetch_map(map_a);
        prefetch_map(map_b);
        for (int stage = 0; stage < STAGES; stage++) {
            layout.full(stage).init(1);
            layout.empty(stage).init(4 * CONSUMERS * CLUSTER);
        }
        fence_barriers();
    }
    __syncthreads();
    if (CLUSTER > 1) cluster_meet();

    if (warp >= 4 * CONSUMERS) {
        //% if consumer_registers then
        shrink_registers<@(producer_registers)>();
        //% end
        if (produces) produce(problem, layout, map_a, map_b);
    } else {
        //% if consumer_registers then
        grow_registers<@(consumer_registers)>();
        //% end
        Consumer{layout, warp, threadIdx.x % 32}.run(problem, map_c);
    }

    // A block must outlive the other's last arrival at its barriers.
    if (CLUSTER > 1) cluster_meet();
}
