// Narrow weights on mma.sync. A block owns tile_m rows of A and tile_n columns, and fetches later steps of both into shared
// memory while it multiplies the current one. A warp decodes STRIPS strips, and multiplies each by all the rows. A small
// tile gets more warps by having warps_k groups of them share each step.
#include "../common/mma.cuh"
#include "narrow.cuh"
#include "operand.cuh"

//% define_mma(p.dtype, gpu.capability)

constexpr int THREADS = @(threads), STRIPS = @(strips), STAGES = @(stages), SLICES = @(warps_k), GROUP = THREADS / SLICES, SLICE_K = TILE_K / SLICES;
typedef Operand<A, false, false, 8, 8, THREADS> Rows;
constexpr int STAGE_BYTES = Packed::BYTES + Rows::ELEMENTS * sizeof(T);
static_assert(SLICE_K % 64 == 0 && STAGES * STAGE_BYTES <= SHARED_BYTES, "a slice is whole vectors of codes, and the stages fit");

// Copies BYTES of each of the tile's strips. One beyond the last is left out.
template <int BYTES> INLINE void fetch_strips(unsigned char *to, const void *buffer, const Piece &piece, int strip_bytes, int skipped) {
    if constexpr (BYTES > 0) {
        const int first = piece.column / STRIP_COLUMNS;
        const unsigned char *const from = static_cast<const unsigned char *>(buffer) + ((long long)piece.batch * ALL_STRIPS + first) * strip_bytes + skipped;
        TileCopy<TILE_STRIPS, BYTES, THREADS, 16, BYTES, 1>::template run<RAGGED_N, false>(to, from, strip_bytes, ALL_STRIPS - first, BYTES, threadIdx.x);
    }
}

INLINE void run_piece(const Problem &problem, const Piece &piece, const T *scales, const unsigned char *offsets, unsigned char *stages) {
    const Rows source(problem, piece);
    const unsigned first_strip = threadIdx.x % GROUP / 32 * STRIPS, first_k = SLICES > 1 ? threadIdx.x / GROUP * SLICE_K : 0;
    Decoder decoders[STRIPS];
    unsigned weights[2][STRIPS][4], rows[2][TILE_M / 8][2];
    float accumulators[STRIPS * TILE_M / 2] = {};

    run_pipeline<STAGES, SLICE_K / 16>(
        piece.steps,
        [&](int stage, int step) {
            unsigned char *const packed = stages + stage * STAGE_BYTES;
            const int k = piece.first_k + step * TILE_K;
            fetch_strips<Packed::CODE_BYTES>(packed, problem.b, piece, 256 * BITS * K_BLOCKS, 2 * BITS * k);
            fetch_strips<Packed::SCALE_BYTES>(packed + Packed::SCALES, scales, piece, 32 * SCALE_GROUPS, 32 * (k / SCALE_GROUP));
            fetch_strips<Packed::OFFSET_BYTES>(packed + Packed::OFFSETS, offsets, piece, 16 * SCALE_GROUPS, 16 * (k / SCALE_GROUP));
            source.fetch(reinterpret_cast<T *>(packed + Packed::BYTES), step, threadIdx.x);
        },
        [&](int stage, int slice) {
            const unsigned char *const packed = stages + stage * STAGE_BYTES;
            const T *const tile = reinterpret_cast<const T *>(packed + Packed::BYTES) + Rows::offset(threadIdx.x % 32 / 4, first_k + threadIdx.x % 4 * 2);
#pragma unroll
            for (int i = 0; i < TILE_M / 4; i++) rows[slice % 2][i / 2][i % 2] = *reinterpret_cast<const unsigned *>(tile + Rows::offset(i / 2 * 8, 16 * slice + i % 2 * 8));
#pragma unroll
            for (int i = 0; i < STRIPS; i++) decoders[i].decode(packed, first_strip + i, first_k, 16 * slice, weights[slice % 2][i]);
        },
        [&](int slice) {
#pragma unroll
            for (int i = 0; i < STRIPS * TILE_M / 8; i++) mma(accumulators + 4 * i, weights[slice % 2][i / (TILE_M / 8)], rows[slice % 2][i % (TILE_M / 8)]);
        });

    if (!combine<GROUP, SLICES>(problem, piece, accumulators, threadIdx.x, true, stages, sync_block)) return;
#pragma unroll
    for (int i = 0; i < STRIPS; i++) store_transposed(problem, piece, first_strip + i, accumulators + i * (TILE_M / 2));
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) gemm(const T *scales, const unsigned char *b_offsets, PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char shared[];
    const Problem problem = PROBLEM;
    await_previous_kernel();
    for_each_piece(problem, [&](const Piece &piece) {
        run_piece(problem, piece, scales, b_offsets, shared);
        if (PERSISTENT) __syncthreads();
    });
}
