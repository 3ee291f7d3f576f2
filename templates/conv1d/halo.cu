// A layer on Hopper's tensor cores, which reads its signal where it lies. Blocks stay resident, and take one tile of
// TILE_M places and FILTERS output channels after another.
//
// Loader warps bring the inputs under a tile (its halo) into shared memory once, CHANNELS channels in a step. They turn
// them on the way, so that a position's channels lie together. A tap is then the same matrix from a later row, and
// the consumer warpgroups multiply each such view by the tap's weights. The weights stay in shared memory if they fit.
// Otherwise a first launch puts them in order, and one thread streams them.
//
// Turning goes through the loaders' registers, which limits how much is on its way. With GATHERS the loaders only start copies,
// and consumers gather each view into registers instead. That pays where a view meets many filters.
//
// A filter that is spread over the output has accumulators for each phase, and no product has a stuffed zero.
#include "halo_layout.cuh"
#include "halo_load.cuh"
#include "halo_store.cuh"

//% define_wgmma("wgmma", p.dtype, width, false, false, gathers)

// A consumer's view of the halos of a tile. It starts the products of a chunk, in PASSES groups.
struct Multiplier {
    static INLINE unsigned long long b(unsigned weights, int in_chunk, int k) { return planar_descriptor(weights, WIDTH, (in_chunk * UNITS + k) * WIDTH); }
    static INLINE float *part(float *accumulators, int strip, int product) { return accumulators + strip * STRIP + part_of(product) * (WIDTH / 2); }

    //% if gathers then
    // Half of a view is gathered while the half before it is multiplied. Neighbouring taps of different phases share a view.
    static constexpr int SHARERS = DILATION == 1 && CHUNK == PRODUCTS ? PARTS : 1, PASSES = 2 * ceil_div(CHUNK, SHARERS), SLICES = UNITS / 4;
    unsigned starts[PER_UNIT]; // of the lane's rows in a block

    INLINE Multiplier(const Problem &problem, const Tile &tile, unsigned first_place) {
        const Source source(problem, tile, 0);
        const unsigned lane = threadIdx.x % 32, place = first_place + threadIdx.x / 32 % 4 * 16 + lane / 4;
#pragma unroll
        for (int i = 0; i < PER_UNIT; i++) starts[i] = (4 * i + lane % 4) * PITCH + source.shift(i) + place * STRIDE;
    }

    // The lane's share of one unit of k, for a place.
    INLINE unsigned gather(const T *view, int unit, int place) const {
        Vector<T, PER_WORD> word;
#pragma unroll
        for (int i = 0; i < PER_WORD; i++) word.at[i] = (view + starts[unit % 4 * PER_WORD + i])[unit / 4 * BLOCK * PITCH + place * STRIDE];
        return rounded(bits_as<unsigned>(word));
    }

    INLINE void start(float *accumulators, const unsigned char *halo, unsigned weights, int first_product, int pass) const {
        const int first = pass / 2 * SHARERS, first_k = pass % 2 * 2 * SLICES;
        const T *const view = reinterpret_cast<const T *>(halo) + first_row_of(first_product + first);
        unsigned fragments[SLICES * STRIPS][4];
#pragma unroll
        for (int i = 0; i < 4 * SLICES * STRIPS; i++) fragments[i / 4][i % 4] = gather(view, first_k + i / 4 / STRIPS * 2 + i / 2 % 2, i / 4 % STRIPS * 64 + i % 2 * 8);
        wgmma_begin();
#pragma unroll
        for (int in_chunk = first; in_chunk < least(first + SHARERS, CHUNK); in_chunk++) {
#pragma unroll
            for (int i = 0; i < SLICES * STRIPS; i++) wgmma(part(accumulators, i % STRIPS, first_product + in_chunk), fragments[i], b(weights, in_chunk, first_k + i / STRIPS * 2), true);
        }
    }
    //% else
    static constexpr int PASSES = 1;
    unsigned first_row;

    INLINE Multiplier(const Problem &, const Tile &, unsigned first_place) : first_row(first_place) {}

    INLINE void start(float *accumulators, const unsigned char *halo, unsigned weights, int first_product, int) const {
        const unsigned rows = shared_address(halo) + 16 * first_row;
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < CHUNK * UNITS / 2 * STRIPS; i++) {
            const int strip = i % STRIPS, k = i / STRIPS * 2 % UNITS, in_chunk = i / STRIPS * 2 / UNITS, product = first_product + in_chunk;
            wgmma(part(accumulators, strip, product), planar_descriptor(rows, PLANE, first_row_of(product) + k * PLANE + 64 * strip), b(weights, in_chunk, k), true);
        }
    }
    //% end
};

// One group of products stays in flight, so a buffer is released that much later.
INLINE void multiply(Shared &shared, const Multiplier &multiplier, float (&accumulators)[STRIPS * STRIP]) {
    pin(accumulators);
#pragma unroll 1
    for (int step = 0; step < STEPS; step++, shared.halos.advance()) {
        shared.halos.await_full();
#pragma unroll @(parts > 1 and products or 1)
        for (int first = 0; first < PRODUCTS; first += CHUNK) {
            if (STREAMS) shared.weights.await_full();
            const unsigned weights = shared_address(shared.weights.buffer()) + (STREAMS ? 0 : (step * PRODUCTS + first) * PRODUCT_BYTES);
#pragma unroll
            for (int pass = 0; pass < Multiplier::PASSES; pass++) {
                multiplier.start(accumulators, shared.halos.buffer(), weights, first, pass);
                wgmma_commit();
                wgmma_await<1>();
                if (pass == 0 && step > 0 && first == 0) shared.halos.release_previous();
                if (pass == 0 && STREAMS && step + first > 0) shared.weights.release_previous();
            }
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
        shared.halos.init(HALO_WARPS * (1 + GATHERS)); // copies arrive by themselves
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
            multiply(shared, Multiplier(problem, tile, 64 * STRIPS * warpgroup), accumulators);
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
