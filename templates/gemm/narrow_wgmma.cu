// Narrow weights on Hopper's tensor cores. One producer thread has TMA fill a ring of stages with rows of A and packed strips.
// Each consumer warp decodes STRIPS strips into wgmma's register operand, 64 terms at a time, while the 64 before are multiplied.
#include "../common/tma.cuh"
#include "../common/wgmma.cuh"
#include "narrow.cuh"

constexpr int CONSUMERS = @(consumers), THREADS = @(threads), STAGES = @(stages), STRIPS = @(strips), PREFETCH = @(prefetch);
constexpr int PANEL_BYTES = TILE_M * 128, ROWS_BYTES = TILE_K / 64 * PANEL_BYTES; // A has a swizzled panel for each 64 terms
static_assert(TILE_STRIPS == 4 * CONSUMERS * STRIPS && TILE_K % 128 == 0, "the warps cover the tile, and two sets of fragments alternate");

//% define_tma(3)
//% define_wgmma("wgmma", p.dtype, tile_m, false, false, true)

struct Maps {
    const TensorMap &rows, &codes, &scales, &offsets;
};

// Shared memory: every stage's rows, every stage's strips, then the barriers.
struct Layout {
    static_assert(STAGES * (ROWS_BYTES + Packed::BYTES + 2 * Barrier::BYTES) == SHARED_BYTES, "the space counts the same bytes");
    unsigned char *memory;

    INLINE unsigned rows(unsigned stage) const { return shared_address(memory) + stage * ROWS_BYTES; }
    INLINE unsigned char *packed(unsigned stage) const { return memory + STAGES * ROWS_BYTES + stage * Packed::BYTES; }
    INLINE Barrier full(unsigned stage) const { return {shared_address(packed(STAGES)) + stage * Barrier::BYTES}; }
    INLINE Barrier empty(unsigned stage) const { return full(STAGES + stage); }
};

// The maps of the strips count in units of 8 bytes.
INLINE Corner<3> corner_of(const Piece &piece, int bytes) { return {bytes / 8, piece.column / STRIP_COLUMNS, piece.batch}; }

INLINE void produce(const Problem &problem, Layout layout, const Maps &maps) {
    RingPosition<STAGES> ring;
    bool started = false;
    for_each_piece(problem, [&](const Piece &piece) {
        // The weights can be on their way while the previous kernel makes A.
        for (int step = 0; !started && step < min(PREFETCH, piece.steps); step++) tma_prefetch(maps.codes, corner_of(piece, 2 * BITS * (piece.first_k + step * TILE_K)));
        if (!started) await_previous_kernel();
        started = true;
#pragma unroll 1
        for (int k = piece.first_k; k < piece.first_k + piece.steps * TILE_K; k += TILE_K, ring.advance()) {
            const Barrier full = layout.full(ring.stage);
            const unsigned packed = shared_address(layout.packed(ring.stage));
            layout.empty(ring.stage).wait(ring.parity ^ 1);
            full.arrive_expecting(ROWS_BYTES + TILE_STRIPS * (Packed::CODE_BYTES + Packed::SCALE_BYTES + Packed::OFFSET_BYTES));
            tma_load<1>(packed, maps.codes, corner_of(piece, 2 * BITS * k), full);
            tma_load<1>(packed + Packed::SCALES, maps.scales, corner_of(piece, 32 * (k / SCALE_GROUP)), full);
            if (!SYMMETRIC) tma_load<1>(packed + Packed::OFFSETS, maps.offsets, corner_of(piece, 16 * (k / SCALE_GROUP)), full);
#pragma unroll
            for (int panel = 0; panel < TILE_K / 64; panel++) tma_load<1>(layout.rows(ring.stage) + panel * PANEL_BYTES, maps.rows, {k + 64 * panel, piece.row, 0}, full);
        }
    });
}

// 64 terms stay in flight, so a stage is released that much later.
INLINE void multiply(Layout layout, RingPosition<STAGES> &ring, unsigned first_strip, int steps, float (&accumulators)[STRIPS * TILE_M / 2]) {
    const auto release_previous = [&] {
        if (threadIdx.x % 32 == 0) layout.empty((ring.stage == 0 ? STAGES : ring.stage) - 1).arrive();
    };
    pin(accumulators);
#pragma unroll 1
    for (int step = 0; step < steps; step++, ring.advance()) {
        Decoder decoders[STRIPS];
        layout.full(ring.stage).wait(ring.parity);
#pragma unroll
        for (int panel = 0; panel < TILE_K / 64; panel++) {
            unsigned fragments[4 * STRIPS][4];
#pragma unroll
            for (int i = 0; i < 4 * STRIPS; i++) decoders[i % STRIPS].decode(layout.packed(ring.stage), first_strip + i % STRIPS, 0, 64 * panel + i / STRIPS * 16, fragments[i]);
            wgmma_begin();
#pragma unroll
            for (int i = 0; i < 4 * STRIPS; i++)
                wgmma(accumulators + i % STRIPS * (TILE_M / 2), fragments[i], operand_descriptor(layout.rows(ring.stage), 0) + (panel * PANEL_BYTES + i / STRIPS * 32) / 16, true);
            wgmma_commit();
            wgmma_await<1>();
            if (panel == 0 && step > 0) release_previous();
        }
    }
    wgmma_await<0>();
    pin(accumulators);
    if (steps > 0) release_previous();
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident))
gemm(const __grid_constant__ TensorMap map_rows, const __grid_constant__ TensorMap map_codes, const __grid_constant__ TensorMap map_scales,
     const __grid_constant__ TensorMap map_offsets, PROBLEM_PARAMETERS) {
    extern __shared__ __align__(1024) unsigned char shared[];
    const Problem problem = PROBLEM;
    const Layout layout = {shared};
    const unsigned warp = warp_index();

    if (threadIdx.x == 128 * CONSUMERS) {
        prefetch_map(map_codes), prefetch_map(map_rows), prefetch_map(map_scales), prefetch_map(map_offsets);
        for (int stage = 0; stage < STAGES; stage++) layout.full(stage).init(1), layout.empty(stage).init(4 * CONSUMERS);
        fence_barriers();
    }
    __syncthreads();

    if (warp >= 4 * CONSUMERS) {
        @(consumer_registers and "shrink_registers<40>();" or "")
        if (threadIdx.x == 128 * CONSUMERS) produce(problem, layout, {map_rows, map_codes, map_scales, map_offsets});
        if (IN_CLUSTER) cluster_meet(), cluster_meet(); // those of combine_nearby count every thread
        return;
    }
    @(consumer_registers and ("grow_registers<%d>();"):format(consumer_registers) or "")
    RingPosition<STAGES> ring;
    await_previous_kernel();
    for_each_piece(problem, [&](const Piece &piece) {
        float accumulators[STRIPS * TILE_M / 2] = {};
        multiply(layout, ring, warp * STRIPS, piece.steps, accumulators);
        if (!combine<128 * CONSUMERS, 1>(problem, piece, accumulators, threadIdx.x, true, shared, [](bool vote) { return sync_some<128 * CONSUMERS>(1, vote); })) return;
#pragma unroll
        for (int i = 0; i < STRIPS; i++) store_transposed(problem, piece, warp * STRIPS + i, accumulators + i * (TILE_M / 2));
    });
}
