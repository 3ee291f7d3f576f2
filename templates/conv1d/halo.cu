// A layer on Hopper's tensor cores, which reads its signal where it lies. Blocks stay resident, and take one tile of
// TILE_M places and FILTERS output channels after another.
//
// Loader warps bring the inputs under a tile (its halo) into shared memory once, CHANNELS channels in a step. They turn
// them on the way, so that a position's channels lie together. A tap is then the same matrix from a later row, and
// the consumer warpgroups multiply each such view by the tap's weights. The weights stay in shared memory if they fit.
// Otherwise a first launch puts them in order, and one thread streams them.
//
// A filter that is spread over the output has accumulators for each phase, and no product has a stuffed zero.
#include "halo_layout.cuh"
#include "halo_load.cuh"
#include "halo_store.cuh"

//% define_wgmma("wgmma", p.dtype, width)

// Multiplies one view of the halo by its weights.
INLINE void start_product(float *accumulators, unsigned halo, unsigned weights, int in_chunk, int product) {
#pragma unroll
    for (int k = 0; k < UNITS; k += 2) {
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++)
            wgmma(accumulators + strip * STRIP + part_of(product) * (WIDTH / 2), planar_descriptor(halo, PLANE, first_row_of(product) + k * PLANE + 64 * strip),
                  planar_descriptor(weights, WIDTH, (in_chunk * UNITS + k) * WIDTH), true);
    }
}

// One chunk of products stays in flight, so a buffer is released that much later.
INLINE void multiply(Shared &shared, unsigned first_row, float (&accumulators)[STRIPS * STRIP]) {
    pin(accumulators);
#pragma unroll 1
    for (int step = 0; step < STEPS; step++, shared.halos.advance()) {
        shared.halos.await_full();
#pragma unroll @(parts > 1 and products or 1)
        for (int first = 0; first < PRODUCTS; first += CHUNK) {
            if (STREAMS) shared.weights.await_full();
            const unsigned weights = shared_address(shared.weights.buffer()) + (STREAMS ? 0 : (step * PRODUCTS + first) * PRODUCT_BYTES);
            wgmma_begin();
#pragma unroll
            for (int i = 0; i < CHUNK; i++) start_product(accumulators, shared_address(shared.halos.buffer()) + 16 * first_row, weights, i, first + i);
            wgmma_commit();
            wgmma_await<1>();
            if (step > 0 && first == 0) shared.halos.release_previous();
            if (STREAMS && step + first > 0) shared.weights.release_previous();
            if (STREAMS) shared.weights.advance();
        }
    }
    wgmma_await<0>();
    pin(accumulators);
    shared.halos.release_previous();
    if (STREAMS) shared.weights.release_previous();
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) conv1d(PROBLEM_PARAMETERS, Words *arranged) {
    extern __shared__ __align__(128) unsigned char memory[];
    const Problem problem = PROBLEM;
    Shared shared(memory);
    if (threadIdx.x == 0) {
        shared.halos.init(HALO_WARPS);
        shared.weights.init(1);
        fence_barriers();
    }
    __syncthreads();
    await_previous_kernel();

    if (const unsigned warpgroup = own_warpgroup(); warpgroup >= CONSUMERS) {
        become_loader();
        const unsigned thread = threadIdx.x - 128 * CONSUMERS;
        if (thread < 32 * HALO_WARPS) load_halos(problem, shared.halos, thread);
        else if (thread == 32 * HALO_WARPS) stream_weights(problem, shared.weights, arranged);
    } else {
        become_consumer();
        if (!STREAMS) keep_weights(problem, shared.weights);
        for (Tile tile(problem); tile.exists(); tile.advance()) {
            float accumulators[STRIPS * STRIP] = {};
            multiply(shared, 64 * STRIPS * warpgroup, accumulators);
            Output(problem, tile).store(accumulators, shared.box);
        }
    }
}

//% if weight_stages > 0 then
extern "C" __global__ void __launch_bounds__(@(arranging_threads)) arrange(PROBLEM_PARAMETERS, Words *arranged) {
    const Problem problem = PROBLEM;
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x, column = index / COLUMN_UNITS;
    await_previous_kernel();
    if (column < COLUMNS) arrange_unit(problem, column, index % COLUMN_UNITS, arranged + column * COLUMN_UNITS);
}
//% end
