// GEMM on Hopper's tensor cores. Blocks stay resident and take one tile_m x tile_n tile of C after
// another. In each, one producer thread has TMA fill a ring of stages, and the consumer
// warpgroups multiply straight from there. They either divide each tile, or play ping-pong: one
// multiplies a tile while the other stores the last. Two blocks in a cluster take neighbouring
// tiles, and each loads half of the operand that they share for both.
#include "../common/overlap.cuh"
#include "../common/tma.cuh"
#include "../common/wgmma.cuh"
#include "combine.cuh"
#include "epilogue.cuh"

typedef TypeA T;
static_assert(OPERANDS_ALIKE, "one instruction takes both operands as they are stored");

constexpr int CONSUMERS = @(consumers), THREADS = @(threads), STAGES = @(stages), PREFETCH = @(prefetch);
constexpr bool PINGPONG = @(pingpong);
constexpr int TEAM = PINGPONG ? 1 : CONSUMERS; // warpgroups to a tile
constexpr int STRIPS = TILE_M / TEAM / 64;     // of 16 rows, for each consumer warp
constexpr int STRIP = TILE_N / 2;              // a lane's accumulators for one strip
constexpr int PLANES = @(p.planes);            // two if the operands are split
constexpr int STAGING = @(staging), STORE_WIDTH = @(store_width);
constexpr bool TMA_STORES = @(tma_stores);
static_assert(TILE_K * sizeof(T) == 128 && (CLUSTER_M == 1 || CLUSTER_N == 1), "a step is one swizzled row, and a cluster shares one operand");

//% define_tma(p.rank)

//% define_wgmma("wgmma", p.planes == 2 and "tf32" or p.dtype, tile_n, not p.a.k_major, not p.b.k_major)
//% if corrections == "bf16" then define_wgmma("wgmma_pairs", "bf16", tile_n) end

// A tile of EXTENT positions (rows of A, columns of B), as panels of 128-byte rows. A K-major tile
// has a panel for each plane, with a row for each position; otherwise a panel has 64 positions and a row
// for each k. Each of the SHARERS blocks that need the tile loads some rows of every panel.
template <Matrix M, int EXTENT, bool K_MAJOR, int SHARERS> struct Operand {
    static constexpr int BYTES = PLANES * EXTENT * 128, ROWS = K_MAJOR ? EXTENT : TILE_K, PANEL_BYTES = ROWS * 128;
    static_assert(BYTES % PANEL_BYTES == 0 && ROWS % (8 * SHARERS) == 0, "the swizzle repeats every 8 rows");

    // Calls visit(offset in the tile, corner) for each of this block's boxes.
    template <typename Visit> static INLINE void for_each_box(const Problem &problem, const Piece &piece, int step, Visit visit) {
        const int row = blockIdx.x % SHARERS * (ROWS / SHARERS), position = M == A ? piece.row : piece.column;
        const int k = piece.first_k + step * TILE_K;
#pragma unroll
        for (int panel = 0; panel < BYTES / PANEL_BYTES; panel++)
            visit(panel * PANEL_BYTES + row * 128, Addressing::corner<M>(problem, piece.batch, (K_MAJOR ? position : k) + row,
                                                                         (K_MAJOR ? PLANES * k : position) + TILE_K * panel));
    }

    static INLINE void fetch(unsigned tile, const TensorMap &map, const Problem &problem, const Piece &piece, int step, Barrier full) {
        for_each_box(problem, piece, step, [&](int offset, Corner<@(p.rank)> corner) { tma_load<SHARERS>(tile + offset, map, corner, full); });
    }

    // The descriptor for one instruction, which takes a quarter of a step. `position` is a multiple of 64.
    static INLINE unsigned long long describe(unsigned tile, int position, int quarter, int plane) {
        return operand_descriptor(tile + position * 128, PANEL_BYTES) + ((plane * PANEL_BYTES + quarter * (K_MAJOR ? 32 : 16 * 128)) >> 4);
    }
};

// If m is below 64, only its rows are loaded. The product reads on into B, for accumulators that go unused.
typedef Operand<A, @(rows_of_a), A_K_MAJOR, CLUSTER_N> OperandA;
typedef Operand<B, TILE_N, B_K_MAJOR, CLUSTER_M> OperandB;

// TMA takes longer to fill a row with zeros than to load it. So where m is a range, A's box has
// at most m rows, and a stage comes this many bytes short.
INLINE int bytes_left_out(const Problem &problem) { return @(fits_box) ? max(OperandA::ROWS - problem.m, 0) * PLANES * 128 : 0; }

// Shared memory: the stages, each consumer warp's STAGING boxes of C, then the barriers.
struct Layout {
    static constexpr int STAGE_BYTES = OperandA::BYTES + OperandB::BYTES, BOX_BYTES = 16 * STORE_WIDTH * sizeof(TypeC);
    static_assert(STAGES * STAGE_BYTES + 4 * CONSUMERS * STAGING * BOX_BYTES + (2 * STAGES + 2) * Barrier::BYTES == SHARED_BYTES, "the space counts the same bytes");
    static_assert(STAGE_BYTES % 1024 == 0, "each stage starts where the swizzle does");
    unsigned char *memory;
    unsigned base;

    INLINE unsigned a(unsigned stage) const { return base + stage * STAGE_BYTES; }
    INLINE unsigned b(unsigned stage) const { return a(stage) + OperandA::BYTES; }
    INLINE unsigned box(unsigned warp, unsigned slot) const { return a(STAGES) + (warp * STAGING + slot) * BOX_BYTES; }
    INLINE Barrier full(unsigned stage) const { return {box(4 * CONSUMERS, 0) + stage * Barrier::BYTES}; }
    INLINE Barrier empty(unsigned stage) const { return full(STAGES + stage); }
    INLINE Barrier turn(unsigned consumer) const { return full(2 * STAGES + consumer); }
};

#include "wgmma_store.cuh"

INLINE void produce(const Problem &problem, Layout layout, const TensorMap &map_a, const TensorMap &map_b) {
    RingPosition<STAGES> ring;
    bool started = false;
    for_each_piece(problem, [&](const Piece &piece) {
        // B is usually weights, which can be on their way while the previous kernel makes A.
        for (int step = 0; !started && step < min(PREFETCH, piece.steps); step++)
            OperandB::for_each_box(problem, piece, step, [&](int, Corner<@(p.rank)> corner) { tma_prefetch(map_b, corner); });
        if (!started) await_previous_kernel();
        started = true;
#pragma unroll 1
        for (int step = 0; step < piece.steps; step++, ring.advance()) {
            const Barrier full = layout.full(ring.stage);
            layout.empty(ring.stage).wait(ring.parity ^ 1);
            full.arrive_expecting(Layout::STAGE_BYTES - bytes_left_out(problem));
            OperandA::fetch(layout.a(ring.stage), map_a, problem, piece, step, full);
            OperandB::fetch(layout.b(ring.stage), map_b, problem, piece, step, full);
        }
    });

    // A block must stay until the other's last releases have landed. Ending with cluster_meet() instead,
    // which does not order them, now and then hangs or faults when blocks share a multiprocessor.
#pragma unroll 1
    for (int stage = 0; CLUSTER > 1 && stage < STAGES; stage++, ring.advance()) layout.empty(ring.stage).wait(ring.parity ^ 1);
}

struct Consumer {
    Layout layout;
    unsigned warp, lane;
    RingPosition<STAGES> ring;

    INLINE int first_row(int strip) const { return 64 * (warp / 4 % TEAM * STRIPS + strip); }

    // Any producer of the cluster may write to the stage next, so each must hear.
    INLINE void release(unsigned stage) const {
        if constexpr (CLUSTER == 1) {
            if (lane == 0) layout.empty(stage).arrive();
        } else if (lane < CLUSTER) {
            layout.empty(stage).arrive_in(lane);
        }
    }

    INLINE void pass_turn() const {
        if (PINGPONG && lane == 0) layout.turn(warp / 4 ^ 1).arrive();
    }

    INLINE unsigned long long a(int strip, int quarter, int plane = 0) const { return OperandA::describe(layout.a(ring.stage), first_row(strip), quarter, plane); }
    INLINE unsigned long long b(int quarter, int plane = 0) const { return OperandB::describe(layout.b(ring.stage), 0, quarter, plane); }

    //% if p.promotes then
    // Tensor cores round sums towards zero, and keep few bits of those of 8-bit products. So each step
    // starts from nothing, smallest terms first, and is added to the accumulators outside them. The other
    // warpgroup has them meanwhile.
    INLINE void multiply(int steps, float (&accumulators)[STRIPS * STRIP]) {
        float part[STRIP] = {};
#pragma unroll 1
        for (int step = 0; step < steps; step++, ring.advance()) {
            layout.full(ring.stage).wait(ring.parity);
#pragma unroll
            for (int i = 0; i < STRIPS; i++) {
                pin(part);
                wgmma_begin();
        //% if p.planes == 2 then
#pragma unroll
                for (int quarter = 0; quarter < 4; quarter++) {
            //% if corrections == "bf16" then
                    wgmma_pairs(part, a(i, quarter, 1), b(quarter, 1), quarter > 0);
            //% else
                    wgmma(part, a(i, quarter, 1), b(quarter, 0), quarter > 0);
                    wgmma(part, a(i, quarter, 0), b(quarter, 1), true);
            //% end
                }
        //% end
#pragma unroll
                for (int quarter = 0; quarter < 4; quarter++) wgmma(part, a(i, quarter), b(quarter), PLANES == 2 || quarter > 0);
                wgmma_commit();
                wgmma_await<0>();
                pin(part);
                if (i == STRIPS - 1) release(ring.stage);
#pragma unroll
                for (int j = 0; j < STRIP; j++) accumulators[i * STRIP + j] += part[j];
            }
        }
        pass_turn();
    }
    //% else
    // One step stays in flight, so a stage is released a step late.
    INLINE void multiply(int steps, float (&accumulators)[STRIPS * STRIP]) {
        unsigned previous = 0;
        pin(accumulators);
#pragma unroll 1
        for (int step = 0; step < steps; step++, ring.advance()) {
            layout.full(ring.stage).wait(ring.parity);
            wgmma_begin();
#pragma unroll
            for (int quarter = 0; quarter < 4; quarter++) {
#pragma unroll
                for (int i = 0; i < STRIPS; i++) wgmma(accumulators + i * STRIP, a(i, quarter), b(quarter), true);
            }
            wgmma_commit();
            wgmma_await<1>();
            if (step > 0) release(previous);
            previous = ring.stage;
        }
        pass_turn();
        wgmma_await<0>();
        pin(accumulators);
        if (steps > 0) release(previous);
    }
    //% end

    INLINE void run(const Problem &problem, const TensorMap &map_c) {
        const unsigned team = warp / 4 / TEAM;
        Storer storer = {layout, warp, lane};
        unsigned count = 0;
        await_previous_kernel();
        for_each_piece(problem, [&](const Piece &piece) {
            if constexpr (PINGPONG) {
                if (count++ % 2 != team) return ring.skip(piece.steps);
                layout.turn(team).wait(((count - 1) / 2 + team + 1) % 2); // the first does not wait
            }
            float accumulators[STRIPS * STRIP] = {};
            multiply(piece.steps, accumulators);
            const int row = piece.row + warp % 4 * 16;
            if (!combine<128 * TEAM, 1>(problem, piece, accumulators, threadIdx.x % (128 * TEAM), !RAGGED_M || row + first_row(0) < problem.m,
                                        layout.memory, [&](bool vote) { return sync_some<128 * TEAM>(PINGPONG ? 1 + team : 1, vote); }))
                return;
#pragma unroll
            for (int i = 0; i < STRIPS; i++) storer.store(problem, map_c, piece.batch, row + first_row(i), piece.column, accumulators + i * STRIP);
        });
        storer.finish();
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, @(resident))
@(p.entry)(const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b,
     const __grid_constant__ TensorMap map_c, PROBLEM_PARAMETERS) {
    extern __shared__ __align__(1024) unsigned char shared[];
    const Problem problem = PROBLEM;
    const Layout layout = {shared, shared_address(shared)};
    const unsigned warp = __shfl_sync(~0u, threadIdx.x / 32, 0); // shows the compiler that it is uniform
    const bool produces = threadIdx.x == 128 * CONSUMERS;

    if (produces) {
        prefetch_map(map_a);
        prefetch_map(map_b);
        if (TMA_STORES) prefetch_map(map_c);
        for (int stage = 0; stage < STAGES; stage++) {
            layout.full(stage).init(1);
            layout.empty(stage).init(4 * TEAM * CLUSTER);
        }
        for (int consumer = 0; PINGPONG && consumer < 2; consumer++) layout.turn(consumer).init(4);
        fence_barriers();
    }
    __syncthreads();
    if (CLUSTER > 1) cluster_meet();

    if (warp >= 4 * CONSUMERS) {
        //% if consumer_registers then
        shrink_registers<@(producer_registers)>();
        //% end
        if (produces) produce(problem, layout, map_a, map_b);
        if (IN_CLUSTER) cluster_meet(), cluster_meet(); // those of combine_nearby count every thread
    } else {
        //% if consumer_registers then
        grow_registers<@(consumer_registers)>();
        //% end
        Consumer{layout, warp, threadIdx.x % 32}.run(problem, map_c);
    }
}

#include "repack.cuh"
