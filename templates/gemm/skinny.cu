// GEMM for a few rows of A against weights stored n x k, as in decoding. The job is to read the weights
// once at the speed of memory, so they go straight into registers, with no shared memory or barrier on
// the way. A block owns tile_n columns; its warps divide those, and each step of k.
//
// A sum does not care about the order of k, as long as A and B agree. So a lane reads 16 bytes that lie
// together, and hands them to two products as if they were its usual scattered words.
#include "../common/mma.cuh"
#include "../common/overlap.cuh"
#include "combine.cuh"
#include "epilogue.cuh"

//% define_mma(p.dtype, gpu.capability)

typedef TypeA T;
static_assert(OPERANDS_ALIKE, "one instruction takes both operands as they are stored");

constexpr int WARP_N = @(warp_n), SLICES = @(warps_k), GROUP = TILE_N / WARP_N * 32, THREADS = GROUP * SLICES;
constexpr int LOADS = @(loads), PREFETCH = @(prefetch) * 128;
constexpr int PER_LANE = 16 / sizeof(T), PER_LOAD = 4 * PER_LANE; // of k
constexpr int BLOCKS = HALVES * WARP_N / 8, STRIP = 4 * BLOCKS;  // of 8 columns; and a lane's accumulators for 16 rows
static_assert(TILE_K == SLICES * LOADS * PER_LOAD && sizeof(Word) == 4, "a step is LOADS loads a row for each slice");

typedef Vector<Word, 4> Words;

// Reads weights past the L1 cache, which is left to A.
INLINE Words read_once(const T *address) {
    Words words;
    asm volatile("ld.global.L1::no_allocate@(gpu.capability >= 80 and ".L2::256B" or "").v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3]) : "l"(address) : "memory");
    return words;
}

// The previous kernel leaves memory idle as it drains, and this one as it starts. Asking for the first
// weights early fills that gap.
INLINE void prefetch_weights(const Problem &problem, const Piece &piece, const T *b) {
    const int depth = min(piece.steps * TILE_K, problem.k - piece.first_k);
    for (int column = piece.column + threadIdx.x; depth > 0 && column < min(piece.column + TILE_N, problem.n); column += THREADS)
        prefetch_bytes(b + (long long)column * problem.leading[B], min(depth, int(PREFETCH / sizeof(T))) * sizeof(T));
}

INLINE void run_piece(const Problem &problem, const Piece &piece, void *shared) {
    const unsigned lane = threadIdx.x % 32;
    const int column = piece.column + threadIdx.x % GROUP / 32 * WARP_N, own_k = threadIdx.x / GROUP * LOADS * PER_LOAD + lane % 4 * PER_LANE;
    const int row = piece.row + lane / 4;
    const T *const b = problem.b + Addressing::start<B>(problem, piece.batch) + piece.first_k;
    const T *rows = problem.a + Addressing::start<A>(problem, piece.batch) + (long long)row * problem.leading[A] + piece.first_k + own_k;
    const T *columns[BLOCKS];
#pragma unroll
    for (int j = 0; j < BLOCKS; j++) {
        const int own = column + 8 * j % WARP_N + lane / 4;
        columns[j] = b + (long long)((RAGGED_N ? min(own, problem.n - 1) : own) + 8 * j / WARP_N * problem.n) * problem.leading[B] + own_k;
    }
    if (PREFETCH > 0) prefetch_weights(problem, piece, b);
    await_previous_kernel();

    Accumulator accumulators[TILE_M / 16 * STRIP] = {};
#pragma unroll 1
    for (int k = 0; k < piece.steps * TILE_K; k += TILE_K) {
        Words weights[LOADS][BLOCKS] = {}, inputs[LOADS][TILE_M / 8] = {};
#pragma unroll
        for (int load = 0; load < LOADS; load++) {
            if (RAGGED_K && piece.first_k + own_k + k + load * PER_LOAD >= problem.k) continue;
#pragma unroll
            for (int j = 0; j < BLOCKS; j++) weights[load][j] = read_once(columns[j] + k + load * PER_LOAD);
#pragma unroll
            for (int i = 0; i < TILE_M / 8; i++)
                if (!RAGGED_M || row + 8 * i < problem.m)
                    inputs[load][i] = *reinterpret_cast<const Words *>(rows + 8ll * i * problem.leading[A] + k + load * PER_LOAD);
        }
#pragma unroll
        for (int half = 0; half < 2 * LOADS; half++) {
#pragma unroll
            for (int i = 0; i < TILE_M / 16; i++) {
                const Word *upper = inputs[half / 2][2 * i].at + half % 2 * 2, *lower = inputs[half / 2][2 * i + 1].at + half % 2 * 2;
                const Word a[] = {upper[0], lower[0], upper[1], lower[1]};
#pragma unroll
                for (int j = 0; j < BLOCKS; j++) mma(accumulators + i * STRIP + 4 * j, a, weights[half / 2][j].at + half % 2 * 2);
            }
        }
    }

    if (!combine<GROUP, SLICES>(problem, piece, accumulators, threadIdx.x, true, shared, sync_block)) return;

#pragma unroll
    for (int i = 0; i < TILE_M / 16; i++) store_strip<WARP_N>(problem, piece.batch, piece.row + 16 * i, column, accumulators + i * STRIP, lane);
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) @(p.entry)(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char shared[];
    const Problem problem = PROBLEM;
    for_each_piece(problem, [&](const Piece &piece) { run_piece(problem, piece, shared); });
}
