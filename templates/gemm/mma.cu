// GEMM on tensor cores through mma.sync, for f16 and bf16 with any strides. A block owns a
// tile_m x tile_n patch of C and walks k in steps of tile_k, fetching later steps into shared memory
// while it multiplies the current one. A warp keeps a warp_m x warp_n part of the patch in registers.
#include "../common/mma.cuh"
#include "operand.cuh"

constexpr int THREADS = @(threads), WARP_M = @(warp_m), WARP_N = @(warp_n);

// Rows of an odd number of 16-byte units put the eight rows of a matrix in different banks.
constexpr int PAD = 8;
static_assert(WARP_M % 16 == 0 && WARP_N % 16 == 0 && TILE_K % 32 == 0, "blocks are 16 x 16, and alternate");

typedef Operand<TILE_M, RAGGED_M, A_K_INNER, false, ALIGN_A, PAD, THREADS> OperandA;
typedef Operand<TILE_N, RAGGED_N, B_K_INNER, false, ALIGN_B, PAD, THREADS> OperandB;

// A warp's EXTENT positions of one operand, 16 of k deep, as 16 x 16 blocks of four 8 x 8 matrices.
// mma wants A's four to go along the positions first, and B's along k first.
template <typename Tile, int EXTENT, bool K_FIRST> struct Fragment {
    int lane_offset;
    unsigned blocks[2][EXTENT / 16][4];

    INLINE Fragment(int first, unsigned lane) {
        const int low = lane / 8 % 2 * 8, high = lane / 16 * 8;
        lane_offset = Tile::offset(first + (K_FIRST ? high : low), K_FIRST ? low : high) + lane % 8 * Tile::STRIDE;
    }

    INLINE void load(const T *tile, int slice) {
#pragma unroll
        for (int i = 0; i < EXTENT / 16; i++)
            load_matrices<!Tile::K_INNER>(blocks[slice % 2][i], tile + lane_offset + Tile::offset(16 * i, 16 * slice));
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) gemm(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char shared[];
    T *const tiles_a = reinterpret_cast<T *>(shared), *const tiles_b = tiles_a + STAGES * OperandA::ELEMENTS;

    const Problem problem = PROBLEM;
    const Piece piece = Schedule<>(problem).piece(blockIdx.x);
    const OperandA source_a(a, lda, problem.m, problem.k, piece.row, piece);
    const OperandB source_b(b, ldb, problem.n, problem.k, piece.column, piece);

    const unsigned thread = threadIdx.x, warp = thread / 32, lane = thread % 32;
    const int first_row = warp / (TILE_N / WARP_N) * WARP_M, first_column = warp % (TILE_N / WARP_N) * WARP_N;
    Fragment<OperandA, WARP_M, false> rows(first_row, lane);
    Fragment<OperandB, WARP_N, true> columns(first_column, lane);
    constexpr int STRIP = WARP_N / 2; // a lane's sums for 16 rows
    float sums[WARP_M / 16 * STRIP] = {};

    run_pipeline<STAGES, TILE_K / 16>(
        piece.steps,
        [&](int stage, int step) {
            source_a.fetch(tiles_a + stage * OperandA::ELEMENTS, step, thread);
            source_b.fetch(tiles_b + stage * OperandB::ELEMENTS, step, thread);
        },
        [&](int stage, int slice) {
            rows.load(tiles_a + stage * OperandA::ELEMENTS, slice);
            columns.load(tiles_b + stage * OperandB::ELEMENTS, slice);
        },
        [&](int slice) {
#pragma unroll
            for (int i = 0; i < WARP_M / 16; i++) {
#pragma unroll
                for (int j = 0; j < WARP_N / 8; j++)
                    mma(T(), sums + i * STRIP + 4 * j, rows.blocks[slice % 2][i], columns.blocks[slice % 2][j / 2] + j % 2 * 2);
            }
        });

    if (!combine_splits<THREADS>(problem, piece, sums, thread, [](bool vote) { return __syncthreads_or(vote); })) return;

#pragma unroll
    for (int i = 0; i < WARP_M / 16; i++)
        store_strip<WARP_N>(problem, piece.batch, piece.row + first_row + 16 * i, piece.column + first_column,
                            sums + i * STRIP, lane);
}
