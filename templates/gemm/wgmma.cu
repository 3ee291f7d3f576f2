// GEMM on Hopper's tensor cores. Blocks stay resident and take one tile_m x tile_n tile of C after
// another. In each, one producer thread has TMA fill a ring of stages, and the consumer
// warpgroups multiply straight from there. They either divide each tile, or play ping-pong: one
// multiplies a tile while the other stores the last. Two blocks in a cluster take neighbouring
// tiles, and each loads half of the operand that they share for both.
//
// TMA cannot load rows at odd addresses. If A has those, it is SHIFTED: the whole producer warpgroup
// copies the aligned units that hold each row, and consumers gather A from there into registers.
#include "combine.cuh"
#include "epilogue.cuh"
#include "operand.cuh"
#include "wgmma_operand.cuh"
#include "wgmma_scales.cuh"

typedef TypeA T;
static_assert(OPERANDS_ALIKE, "one instruction takes both operands as they are stored");

constexpr int CONSUMERS = @(consumers), THREADS = @(threads), STAGES = @(stages), PREFETCH = @(prefetch), WARM_STEPS = @(warm_steps);
constexpr bool PINGPONG = @(pingpong), SHIFTED = @(p.shifts_a or false);
constexpr int PRODUCERS = SHIFTED ? 128 : 1; // threads; all but the first only use cp.async
constexpr int TEAM = PINGPONG ? 1 : CONSUMERS; // warpgroups to a tile
constexpr int STRIPS = TILE_M / TEAM / 64;     // of 16 rows, for each consumer warp
constexpr int STRIP = HALVES * TILE_N / 2;     // a lane's accumulators for one strip
constexpr int STAGING = @(staging), STORE_WIDTH = @(store_width);
constexpr bool TMA_STORES = @(tma_stores);
static_assert(TILE_K * sizeof(T) == 128 && (CLUSTER_M == 1 || CLUSTER_N == 1), "a step is one swizzled row, and a cluster shares one operand");

//% define_wgmma("wgmma", p.planes == 2 and "tf32" or p.dtype, p.halves * tile_n, not p.a.k_major, not p.b.k_major, p.shifts_a)
//% if corrections == "bf16" then define_wgmma("wgmma_pairs", "bf16", tile_n) end

// If m is below 64, only its rows are loaded. The product reads on into B, for accumulators that go unused.
typedef TmaOperand<A, @(rows_of_a), A_K_MAJOR, CLUSTER_N> OperandA;
typedef TmaOperand<B, TILE_N, B_K_MAJOR, CLUSTER_M> OperandB;
typedef Operand<A, false, true, 1, 16 / sizeof(T), 128> ShiftedA;

// TMA takes longer to fill a row with zeros than to load it. So where m is a range, A's box has
// at most m rows, and a stage comes this many bytes short.
INLINE int bytes_left_out(const Problem &problem) { return @(fits_box) ? max(OperandA::ROWS - problem.m, 0) * PLANES * 128 : 0; }

// Shared memory: the stages, each consumer warp's STAGING boxes of C, the barriers, and any scales of each stage.
struct Layout {
    static constexpr int A_BYTES = SHIFTED ? ShiftedA::ELEMENTS * sizeof(T) : OperandA::BYTES;
    static constexpr int STAGE_BYTES = A_BYTES + HALVES * OperandB::BYTES, BOX_BYTES = 16 * STORE_WIDTH * sizeof(TypeC);
    static constexpr int SCALES_START = STAGES * STAGE_BYTES + 4 * CONSUMERS * STAGING * BOX_BYTES + (2 * STAGES + 2) * Barrier::BYTES;
    static_assert(SCALES_START + STAGES * StagedScales::COUNT * sizeof(float) == SHARED_BYTES, "the space counts the same bytes");
    static_assert(A_BYTES % 1024 == 0 && STAGE_BYTES % 1024 == 0, "each tile starts where the swizzle does");
    unsigned char *memory;
    unsigned base;

    INLINE unsigned a(unsigned stage) const { return base + stage * STAGE_BYTES; }
    INLINE unsigned b(unsigned stage) const { return a(stage) + A_BYTES; }
    INLINE T *shifted_a(unsigned stage) const { return reinterpret_cast<T *>(memory + stage * STAGE_BYTES); }
    INLINE unsigned box(unsigned warp, unsigned slot) const { return a(STAGES) + (warp * STAGING + slot) * BOX_BYTES; }
    INLINE Barrier full(unsigned stage) const { return {box(4 * CONSUMERS, 0) + stage * Barrier::BYTES}; }
    INLINE Barrier empty(unsigned stage) const { return full(STAGES + stage); }
    INLINE Barrier turn(unsigned consumer) const { return full(2 * STAGES + consumer); }
    INLINE StagedScales scales(unsigned stage) const { return {reinterpret_cast<float *>(memory + SCALES_START) + stage * StagedScales::COUNT}; }
};

//% if p.c.ways then
#include "wgmma_interleaving_store.cuh"
//% else
#include "wgmma_store.cuh"
//% end

// A stage is full after the bytes of TMA's loads, any scales, and with a shifted A each producer thread's copies
// and each warp's ordinary stores.
INLINE int full_arrivals(const Problem &problem) { return 1 + StagedScales::arrivals(problem) + (SHIFTED ? PRODUCERS + 4 : 0); }

// A gate's second tile of B follows the first in the stage, so that one instruction takes both.
INLINE Piece second_half(const Problem &problem, Piece piece) {
    piece.column += problem.n;
    return piece;
}

INLINE void produce(const Problem &problem, Layout layout, const TensorMap &map_a, const TensorMap &map_b) {
    const unsigned thread = threadIdx.x % PRODUCERS;
    RingPosition<STAGES> ring;
    bool started = false;
    for_each_piece(problem, [&](const Piece &piece) {
        // B is usually weights, which can be on their way while the previous kernel makes A.
        for (int step = 0; !started && thread == 0 && step < min(PREFETCH, piece.steps); step++)
            OperandB::for_each_box(problem, piece, step, [&](int, Corner<@(p.rank)> corner) { tma_prefetch(map_b, corner); });
        if (!started) await_previous_kernel();
        started = true;
#pragma unroll 1
        for (int step = 0; step < piece.steps; step++, ring.advance()) {
            const Barrier full = layout.full(ring.stage);
            layout.empty(ring.stage).wait(ring.parity ^ 1);
            if (thread == 0) {
                full.arrive_expecting(SHIFTED ? OperandB::BYTES : Layout::STAGE_BYTES - bytes_left_out(problem));
                if (!SHIFTED) OperandA::fetch(layout.a(ring.stage), map_a, problem, piece, step, full);
                OperandB::fetch(layout.b(ring.stage), map_b, problem, piece, step, full);
                if (HALVES == 2) OperandB::fetch(layout.b(ring.stage) + OperandB::BYTES, map_b, problem, second_half(problem, piece), step, full);
            }
            if constexpr (SHIFTED) {
                ShiftedA(problem, piece).fetch(layout.shifted_a(ring.stage), step, thread);
                full.arrive_after_copies();
                __syncwarp();
                if (thread % 32 == 0) full.arrive();
            }
        }
    });
    if (PRODUCERS > 1) commit_copies(), await_copies<0>();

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

    //% if p.dtype == "e4m3" then
    // Promoting leaves the tensor cores idle until the next product starts, so that must take few instructions. The shuffles keep
    // the compiler from working out the descriptors again in each step.
    const unsigned first_a = __shfl_sync(~0u, (layout.a(0) + first_row(0) * 128) % 0x40000 / 16, 0), first_b = __shfl_sync(~0u, layout.b(0) % 0x40000 / 16, 0);

    INLINE unsigned long long in_stage(unsigned long long at_zero, unsigned first) const { return at_zero >> 32 << 32 | unsigned(at_zero) + first + ring.stage * (Layout::STAGE_BYTES / 16); }
    INLINE unsigned long long a(int strip, int quarter) const { return in_stage(OperandA::describe(0, 64 * strip, quarter, 0), first_a); }
    INLINE unsigned long long b(int quarter) const { return in_stage(OperandB::describe(0, 0, quarter, 0), first_b); }
    //% else
    INLINE unsigned long long a(int strip, int quarter, int plane = 0) const { return OperandA::describe(layout.a(ring.stage), first_row(strip), quarter, plane); }
    INLINE unsigned long long b(int quarter, int plane = 0) const { return OperandB::describe(layout.b(ring.stage), 0, quarter, plane); }
    //% end

    //% if p.promotes then
    // Tensor cores round sums towards zero, and keep few bits of those of 8-bit products. So each step
    // starts from nothing, smallest terms first, and is promoted: added to the accumulators outside them.
    INLINE void start_strip(float (&part)[STRIP], int i) const {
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
    }

    // What is left of a step once its products are under way.
    struct Step {
        unsigned stage;
        //% if p.scales == "block" then
        BlockScales<STRIPS, 64> scales;
        //% end
    };

    INLINE void await_step(bool next) const {
        RingPosition<STAGES> position = ring;
        if (next) position.advance();
        layout.full(position.stage).wait(position.parity);
    }

    INLINE Step current_step() const {
        return {ring.stage@(p.scales == "block" and ", {layout.scales(ring.stage), first_row(0) + int(warp % 4 * 16 + lane / 4)}" or "")};
    }

    template <int PENDING> INLINE void promote(const Step &step, float (&part)[STRIP], int i, float *accumulators) const {
        wgmma_await<PENDING>();
        pin(part);
        if (i == STRIPS - 1) release(step.stage);
#pragma unroll
        for (int j = 0; j < STRIP; j++) accumulators[i * STRIP + j] += @(p.scales == "block" and "step.scales.of(i, j / (SET_COLUMNS / 2), j) * " or "")part[j];
    }

    // Scales that are read before the product starts do not compete with it for shared memory.
    INLINE Step start_step(float (&part)[STRIP]) const {
        await_step(false);
        const Step step = current_step();
        start_strip(part, 0);
        return step;
    }

    // Of COUNT steps, each but the last is promoted while the next is multiplied. The ring stays at the last.
    template <int COUNT> INLINE void overlap_steps(float (&even)[STRIP], float (&odd)[STRIP], float *accumulators) {
        Step first = start_step(even);
#pragma unroll
        for (int left = COUNT - 2; left >= 0; left -= 2) {
            ring.advance();
            const Step second = start_step(odd);
            promote<1>(first, even, 0, accumulators);
            if (left == 0) return promote<0>(second, odd, 0, accumulators);
            ring.advance();
            first = start_step(even);
            promote<1>(second, odd, 0, accumulators);
        }
    }

    // While one warpgroup promotes, another has the tensor cores. One with registers to spare keeps them busy with a second step.
    INLINE void multiply(const Problem &problem, const Piece &piece, float (&accumulators)[STRIPS * STRIP]) {
        float part[STRIP] = {};
        int left = piece.steps;
        //% if pairs_steps then
        float second_part[STRIP] = {};
        //%   if p.scales == "block" then
        // With scales to apply, a consumer can fall behind the loads. Longer runs leave the tensor cores idle less often.
#pragma unroll 1
        for (; left >= 4; left -= 4, ring.advance()) overlap_steps<4>(part, second_part, accumulators);
        //%   end
#pragma unroll 1
        for (; left >= 2; left -= 2, ring.advance()) overlap_steps<2>(part, second_part, accumulators);
        //% end
        // With stages to spare, the wait for a step hides behind the last product of the step before.
        constexpr bool WAITS_AHEAD = PLANES == 1 && STAGES > 2;
        if (WAITS_AHEAD && left > 0) await_step(false);
#pragma unroll 1
        for (; left > 0; left--, ring.advance()) {
            if (!WAITS_AHEAD) await_step(false);
            start_strip(part, 0);
            const Step step = current_step();
#pragma unroll
            for (int i = 0; i < STRIPS; i++) {
                if (i > 0) start_strip(part, i);
                if (WAITS_AHEAD && i == STRIPS - 1 && left > 1) await_step(true);
                promote<0>(step, part, i, accumulators);
            }
        }
        pass_turn();
    }
    //% else
    //%   if p.shifts_a then
    // Half a step is gathered while the half before it is multiplied.
    static constexpr int PARTS = 2;

    INLINE void start_part(const Problem &problem, const Piece &piece, int part, float *accumulators) const {
        const ShiftedA source(problem, piece);
        unsigned fragments[2][STRIPS][4];
#pragma unroll
        for (int word = 0; word < 8 * STRIPS; word++) {
            const int quarter = word / 4 / STRIPS, i = word / 4 % STRIPS, k = 16 * (2 * part + quarter) + word % 4 / 2 * 8;
            fragments[quarter][i][word % 4] = source.gather<unsigned>(layout.shifted_a(ring.stage), first_row(0) + warp % 4 * 16, lane, 64 * i + word % 2 * 8, k);
        }
        wgmma_begin();
#pragma unroll
        for (int quarter = 0; quarter < 2; quarter++) {
#pragma unroll
            for (int i = 0; i < STRIPS; i++) wgmma(accumulators + i * STRIP, fragments[quarter][i], b(2 * part + quarter), true);
        }
    }
    //%   else
    static constexpr int PARTS = 1;

    INLINE void start_part(const Problem &, const Piece &, int, Accumulator *accumulators) const {
        wgmma_begin();
#pragma unroll
        for (int quarter = 0; quarter < 4; quarter++) {
#pragma unroll
            for (int i = 0; i < STRIPS; i++) wgmma(accumulators + i * STRIP, a(i, quarter), b(quarter), true);
        }
    }
    //%   end

    // One part of a step stays in flight, so a stage is released that much later.
    INLINE void multiply(const Problem &problem, const Piece &piece, Accumulator (&accumulators)[STRIPS * STRIP]) {
        unsigned previous = 0;
        pin(accumulators);
#pragma unroll 1
        for (int step = 0; step < piece.steps; step++, ring.advance()) {
            layout.full(ring.stage).wait(ring.parity);
#pragma unroll
            for (int part = 0; part < PARTS; part++) {
                start_part(problem, piece, part, accumulators);
                wgmma_commit();
                wgmma_await<1>();
                if (part == 0 && step > 0) release(previous);
            }
            previous = ring.stage;
        }
        pass_turn();
        wgmma_await<0>();
        pin(accumulators);
        if (piece.steps > 0) release(previous);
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
            Accumulator accumulators[STRIPS * STRIP] = {};
            multiply(problem, piece, accumulators);
            const int row = piece.row + warp % 4 * 16;
            if (!combine<128 * TEAM, 1>(problem, piece, accumulators, threadIdx.x % (128 * TEAM), !RAGGED_M || row + first_row(0) < problem.m,
                                        layout.memory, [&](bool vote) { return sync_some<128 * TEAM>(PINGPONG ? 1 + team : 1, vote); }))
                return;
#pragma unroll
            for (int i = 0; i < STRIPS; i++) storer.store(problem, map_c, LATER ? piece.batch * SPLIT_K + piece.part : piece.batch, row + first_row(i), piece.column, accumulators + i * STRIP);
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
    const unsigned warp = warp_index();
    const unsigned lane = threadIdx.x % 32;

    if (threadIdx.x == 128 * CONSUMERS) {
        if (!SHIFTED) prefetch_map(map_a);
        prefetch_map(map_b);
        if (TMA_STORES) prefetch_map(map_c);
#pragma unroll
        for (int stage = 0; stage < STAGES; stage++) layout.full(stage).init(full_arrivals(problem)), layout.empty(stage).init(4 * TEAM * CLUSTER);
        if (PINGPONG) layout.turn(0).init(4), layout.turn(1).init(4);
        fence_barriers();
    }
    if constexpr (WARM_STEPS > 0) {
        const Piece first = Schedule(problem).split(blockIdx.x / CLUSTER);
        if (threadIdx.x < 128 * CONSUMERS) {
            warm_up<B, WARM_STEPS, 128 * CONSUMERS>(problem, first, threadIdx.x);
            warm_up<A, WARM_STEPS, 128 * CONSUMERS>(problem, first, 128 * CONSUMERS - 1 - threadIdx.x);
        }
    }
    __syncthreads();
    if (CLUSTER > 1) cluster_meet();

    if (warp >= 4 * CONSUMERS) {
        //% if consumer_registers then
        shrink_registers<@(producer_registers)>();
        //% end
        //% if p.scales == "block" then
        if (warp == 4 * CONSUMERS + 1) produce_scales<STAGES>(problem, layout, lane);
        else if (threadIdx.x < 128 * CONSUMERS + PRODUCERS) produce(problem, layout, map_a, map_b);
        //% else
        if (threadIdx.x < 128 * CONSUMERS + PRODUCERS) produce(problem, layout, map_a, map_b);
        //% end
        if (IN_CLUSTER) cluster_meet(), cluster_meet(); // those of combine_nearby count every thread
    } else {
        //% if consumer_registers then
        grow_registers<@(consumer_registers)>();
        //% end
        Consumer{layout, warp, lane}.run(problem, map_c);
    }
}

#include "repack.cuh"
