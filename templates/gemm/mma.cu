// GEMM on tensor cores through mma.sync, for every type and any strides. A block owns a
// tile_m x tile_n tile of C and walks k in steps of tile_k, fetching later steps into shared memory
// while it multiplies the current one. A warp keeps a warp_m x warp_n part of the tile in registers.
// A small tile gets more warps by having warps_k groups of them share each step.
//
// With a PRODUCER, one more warpgroup does all the fetching, and no barrier stops the whole block.
//
// f32 is widened in registers and runs on the f64 tensor cores. Where those match the CUDA cores' peak,
// they come nearer to it, since one instruction does the work of 32.
#include "../common/feed.cuh"
#include "../common/mma.cuh"
#include "../common/overlap.cuh"
#include "block_scales.cuh"
#include "combine.cuh"
#include "epilogue.cuh"
#include "operand.cuh"

//% define_mma(p.dtype, gpu.capability)

typedef TypeA T;
static_assert(OPERANDS_ALIKE, "one instruction takes both operands as they are stored");

constexpr int THREADS = @(threads), WARP_M = @(warp_m), WARP_N = @(warp_n), STAGES = @(stages);
constexpr int SLICES = @(warps_k), GROUP = THREADS / SLICES, SLICE_K = TILE_K / SLICES;
constexpr int PER_WORD = sizeof(Word) / sizeof(T), DEPTH = 8 * PER_WORD; // k in one instruction
static_assert(WARP_M % 16 == 0 && WARP_N % 16 == 0 && SLICE_K % (2 * DEPTH) == 0, "blocks are 16 positions, and alternate");
constexpr bool PRODUCER = @(producer);
constexpr int FETCHERS = PRODUCER ? 128 : THREADS; // THREADS counts those that multiply
typedef Feed<STAGES, FETCHERS, THREADS> Ring;
typedef @(p.widens and "double" or "Accumulator") Sum;

// cp.async moves 4 aligned bytes at the least, so rows that are not even so aligned are shifted.
typedef Operand<A, false, ALIGN_A * sizeof(T) < 4, ALIGN_A, @(pad_a), FETCHERS> OperandA;
typedef Operand<B, false, ALIGN_B * sizeof(T) < 4, ALIGN_B, @(pad_b), FETCHERS> OperandB;
static_assert(STAGES * (OperandA::ELEMENTS + OperandB::ELEMENTS) * sizeof(T) + PRODUCER * Ring::BYTES <= SHARED_BYTES, "the stages fit");
static_assert(!PRODUCER || !PERSISTENT || SLICES == 1, "slices meet in the stages, which the producer would be filling");

// A warp's EXTENT positions of one operand, DEPTH deep, in blocks of 16 positions. A block is four
// quarters, of which mma wants A's to go along the positions first, and B's along k first.
template <typename Tile, int EXTENT, bool K_FIRST> struct Fragment {
    const Tile &source;
    unsigned first, lane;
    Word blocks[2][EXTENT / 16][4];

    static INLINE int position_of(int quarter) { return (K_FIRST ? quarter / 2 : quarter % 2) * 8; }
    static INLINE int k_of(int quarter) { return (K_FIRST ? quarter % 2 : quarter / 2) * DEPTH / 2; }

    INLINE void load(const T *tile, int slice) {
#pragma unroll
        for (int i = 0; i < EXTENT / 16; i++) {
            if constexpr (!Tile::GATHERED && (sizeof(T) == 2 || (Tile::K_MAJOR && sizeof(T) < 8))) {
                const T *const mine = tile + Tile::offset(first + position_of(lane / 8), k_of(lane / 8)) + lane % 8 * Tile::STRIDE;
                load_matrices<!Tile::K_MAJOR>(blocks[slice % 2][i], mine + Tile::offset(16 * i, DEPTH * slice));
            } else {
#pragma unroll
                for (int quarter = 0; quarter < 4; quarter++)
                    blocks[slice % 2][i][quarter] = source.template gather<Word>(tile, first, lane, 16 * i + position_of(quarter), DEPTH * slice + k_of(quarter));
            }
        }
    }
};

constexpr int STRIP = WARP_N / 2, COUNT = WARP_M / 16 * STRIP; // a lane's accumulators for 16 rows, and for a half

// A warp's first row and column in the tile.
INLINE unsigned first_row() { return threadIdx.x % GROUP / 32 / (TILE_N / WARP_N) * WARP_M; }
INLINE unsigned first_column() { return threadIdx.x % GROUP / 32 % (TILE_N / WARP_N) * WARP_N; }

// Where the tiles of A and B come from, and their stages in shared memory.
struct Sources {
    OperandA a;
    OperandB b;
    T *tiles;

    INLINE Sources(const Problem &problem, const Piece &piece, int half, T *tiles) : a(problem, piece), b(problem, piece, half), tiles(tiles) {}

    INLINE T *tile_a(int stage) const { return tiles + stage * OperandA::ELEMENTS; }
    INLINE T *tile_b(int stage) const { return tile_a(STAGES) + stage * OperandB::ELEMENTS; }

    INLINE void operator()(int stage, int step) const {
        const unsigned thread = threadIdx.x - PRODUCER * THREADS;
        a.fetch(tile_a(stage), step, thread);
        b.fetch(tile_b(stage), step, thread);
    }
};

INLINE void multiply(const Problem &problem, const Piece &piece, int half, T *tiles, Ring &ring, Accumulator *accumulators) {
    const Sources sources(problem, piece, half, tiles);
    const unsigned thread = threadIdx.x, lane = thread % 32, first_k = SLICES > 1 ? thread / GROUP * SLICE_K : 0;
    Fragment<OperandA, WARP_M, false> rows = {sources.a, first_row(), lane};
    Fragment<OperandB, WARP_N, true> columns = {sources.b, first_column(), lane};
    Sum sums[COUNT] = {};
    //% if p.scales == "block" then
    int steps_done = 0;
    //% end

    const auto load = [&](int stage, int slice) {
        rows.load(sources.tile_a(stage) + OperandA::offset(0, first_k), slice);
        columns.load(sources.tile_b(stage) + OperandB::offset(0, first_k), slice);
    };
    const auto multiply_slice = [&](int slice) {
        //% if doubled then
#pragma unroll
        for (int i = 0; i < COUNT / 4 && slice % 2 == 0; i++) {
            const int j = i % (WARP_N / 8);
            mma_twice(sums + 4 * i, rows.blocks[0][i / (WARP_N / 8)], rows.blocks[1][i / (WARP_N / 8)], columns.blocks[0][j / 2] + j % 2 * 2, columns.blocks[1][j / 2] + j % 2 * 2);
        }
        return;
        //% end
#pragma unroll
        for (int i = 0; i < WARP_M / 16; i++) {
#pragma unroll
            for (int j = 0; j < WARP_N / 8; j++)
                mma(sums + i * STRIP + 4 * j, rows.blocks[slice % 2][i], columns.blocks[slice % 2][j / 2] + j % 2 * 2);
        }
        //% if p.scales == "block" then
        if (slice + 1 < SLICE_K / DEPTH) return;
        const BlockScales<WARP_M / 16, 16> scales(ScaleSource{problem, piece, steps_done++}, first_row() + lane / 4);
#pragma unroll
        for (int i = 0; i < COUNT; i++) accumulators[i] += scales.of(i / STRIP, half, i) * sums[i], sums[i] = 0;
        //% end
    };
    if constexpr (PRODUCER) ring.consume<SLICE_K / DEPTH>(piece.steps, load, multiply_slice);
    else run_pipeline<STAGES, SLICE_K / DEPTH>(piece.steps, sources, load, multiply_slice, @(staggered) && thread >= THREADS / 2);

#pragma unroll
    for (int i = 0; i < COUNT && SCALES != Per::block; i++) accumulators[i] = sums[i];
}

// A gate's halves are made one after the other.
INLINE void run_piece(const Problem &problem, const Piece &piece, T *tiles, Ring &ring) {
    Accumulator accumulators[HALVES * COUNT] = {};
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
        if (half > 0 && !PRODUCER) __syncthreads();
        multiply(problem, piece, half, tiles, ring, accumulators + half * COUNT);
    }
    const auto sync = [](bool vote) { return PRODUCER ? sync_some<THREADS>(1, vote) : sync_block(vote); };
    if (!combine<GROUP, SLICES>(problem, piece, accumulators, threadIdx.x, true, tiles, sync)) return;

#pragma unroll
    for (int i = 0; i < WARP_M / 16; i++)
        store_strip<WARP_N, COUNT>(problem, piece.batch, piece.row + first_row() + 16 * i, piece.column + first_column(), accumulators + i * STRIP, threadIdx.x % 32);
}

INLINE void produce(const Problem &problem, T *tiles, Ring &ring) {
    for_each_piece(problem, [&](const Piece &piece) {
#pragma unroll 1
        for (int half = 0; half < HALVES; half++) ring.produce(piece.steps, Sources(problem, piece, half, tiles));
    });
    commit_copies(), await_copies<0>();
    if (IN_CLUSTER) cluster_meet(), cluster_meet(); // those of combine_nearby count every thread
}

extern "C" __global__ void __launch_bounds__(THREADS + PRODUCER * FETCHERS, @(resident)) @(p.entry)(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char shared[];
    const Problem problem = PROBLEM;
    T *const tiles = reinterpret_cast<T *>(shared);
    Ring ring = {PRODUCER ? shared_address(shared + SHARED_BYTES - Ring::BYTES) : 0};
    if (PRODUCER) ring.init();
    await_previous_kernel();
    if (PRODUCER && warp_index() >= THREADS / 32) {
        //% if consumer_registers then
        shrink_registers<@(producer_registers)>();
        //% end
        produce(problem, tiles, ring);
    } else {
        //% if consumer_registers then
        grow_registers<@(consumer_registers)>();
        //% end
        for_each_piece(problem, [&](const Piece &piece) {
            run_piece(problem, piece, tiles, ring);
            if (PERSISTENT && !PRODUCER) __syncthreads();
        });
    }
}

#include "repack.cuh"
