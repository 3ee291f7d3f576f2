// GEMM on CUDA cores. A block owns a tile_m x tile_n patch of C and walks k in steps of tile_k,
// fetching later steps into shared memory while it multiplies the current one. A warp owns a
// warp_m x warp_n part of the patch, and a thread keeps thread_m x thread_n sums in registers.
#include "operand.cuh"

constexpr int BLOCK_X = @(block_x), THREADS = @(threads);
constexpr int THREAD_M = @(thread_m), THREAD_N = @(thread_n), WARP_M = @(warp_m), WARP_N = @(warp_n);
constexpr int VECTOR = @(vector), PAD = @(smem_pad);
static_assert(PAD % VECTOR == 0 && TILE_K % (2 * VECTOR) == 0, "vectors must stay aligned, and alternate");

typedef Operand<TILE_M, RAGGED_M, A_K_INNER, @(transpose), least(VECTOR, ALIGN_A), PAD, THREADS> OperandA;
typedef Operand<TILE_N, RAGGED_N, B_K_INNER, @(transpose), least(VECTOR, ALIGN_B), PAD, THREADS> OperandB;

// A thread's COUNT positions of one operand, in registers. A vector read runs along the tile's rows,
// so it brings either several positions for one k, or several k for one position. Neighbouring
// lanes take neighbouring vectors, which keeps them in different banks.
template <typename Tile, int COUNT, int LANES> struct Fragment {
    static constexpr int RUN = Tile::K_INNER ? 1 : gcd(VECTOR, COUNT), DEPTH = Tile::K_INNER ? VECTOR : 1;
    int first;
    Vector<float, RUN * DEPTH> vectors[2][COUNT / RUN];

    INLINE Fragment(int warp, int lane) : first(warp * LANES * COUNT + lane * RUN) {}

    static INLINE int past_first(int i) { return i / RUN * LANES * RUN + i % RUN; }
    INLINE int position(int i) const { return first + past_first(i); }

    INLINE void load(const float *tile, int k) {
        if (k % DEPTH != 0) return;
        const float *mine = tile + Tile::offset(first, 0);
#pragma unroll
        for (int i = 0; i < COUNT; i += RUN)
            vectors[k / DEPTH % 2][i / RUN] = vector_at<RUN * DEPTH>(mine + Tile::offset(past_first(i), k));
    }

    INLINE float at(int i, int k) const { return vectors[k / DEPTH % 2][i / RUN].at[i % RUN + k % DEPTH]; }
};

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) gemm(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char shared[];
    float *const tiles_a = reinterpret_cast<float *>(shared), *const tiles_b = tiles_a + STAGES * OperandA::ELEMENTS;

    const Problem problem = PROBLEM;
    const Piece piece = Schedule<>(problem).piece(blockIdx.x);
    const OperandA source_a(a, lda, problem.m, problem.k, piece.row, piece);
    const OperandB source_b(b, ldb, problem.n, problem.k, piece.column, piece);

    constexpr int LANES_M = WARP_M / THREAD_M, LANES_N = WARP_N / THREAD_N, WARPS_N = TILE_N / WARP_N;
    const unsigned thread = threadIdx.y * BLOCK_X + threadIdx.x, warp = thread / 32, lane = thread % 32;
    Fragment<OperandA, THREAD_M, LANES_M> rows(warp / WARPS_N, lane / LANES_N);
    Fragment<OperandB, THREAD_N, LANES_N> columns(warp % WARPS_N, lane % LANES_N);
    float sums[THREAD_M * THREAD_N] = {};

    run_pipeline<STAGES, TILE_K>(
        piece.steps,
        [&](int stage, int step) {
            source_a.fetch(tiles_a + stage * OperandA::ELEMENTS, step, thread);
            source_b.fetch(tiles_b + stage * OperandB::ELEMENTS, step, thread);
        },
        [&](int stage, int k) {
            rows.load(tiles_a + stage * OperandA::ELEMENTS, k);
            columns.load(tiles_b + stage * OperandB::ELEMENTS, k);
        },
        [&](int k) {
#pragma unroll
            for (int i = 0; i < THREAD_M; i++) {
#pragma unroll
                for (int step = 0; step < THREAD_N; step++) {
                    // Back and forth, so that each multiply reuses an operand of the one before.
                    const int j = i % 2 ? THREAD_N - 1 - step : step;
                    sums[i * THREAD_N + j] += rows.at(i, k) * columns.at(j, k);
                }
            }
        });

    if (!combine_splits<THREADS>(problem, piece, sums, thread, [](bool vote) { return __syncthreads_or(vote); })) return;

    constexpr int RUN = decltype(columns)::RUN;
#pragma unroll
    for (int i = 0; i < THREAD_M; i++) {
#pragma unroll
        for (int j = 0; j < THREAD_N; j += RUN)
            Run<RUN>(problem, piece.batch, piece.row + rows.position(i), piece.column + columns.position(j))
                .store(problem, sums + i * THREAD_N + j);
    }
}
