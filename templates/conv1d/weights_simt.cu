// The weights' gradient on CUDA cores, for any layer. A block owns tile_m rows of tile_n narrow channels of one group,
// and one part of their sums. Each step brings tile_k positions of both into shared memory, where a row is the wide
// side as its own tap sees it. A thread keeps thread_m x thread_n accumulators, and reads four positions at a time.
#include "../common/async_copy.cuh"
#include "../common/outer_product.cuh"
#include "weights.cuh"

constexpr int TILE_M = @(tile_m), TILE_N = @(tile_n), TILE_K = @(tile_k), THREAD_M = @(thread_m), THREAD_N = @(thread_n);
constexpr int DOWN = TILE_M / THREAD_M, ACROSS = TILE_N / THREAD_N, THREADS = @(threads), STAGES = @(stages);
constexpr int RUN = 4, LINE = TILE_K + RUN, STAGE = (TILE_M + TILE_N) * LINE; // lines start in different banks
static_assert(DOWN * ACROSS <= THREADS && STAGES * STAGE * sizeof(T) == SHARED_BYTES, "the threads and the stages fit");

// Copies TILE_K positions of LINES lines. `source` gives an element's address and whether it exists.
template <int LINES, typename Source> INLINE void fetch_lines(T *lines, Source source) {
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < LINES * TILE_K; i += THREADS) {
        const int line = CHANNELS_LAST ? i % LINES : i / TILE_K, k = CHANNELS_LAST ? i / LINES : i % TILE_K;
        bool exists;
        const T *const from = source(line, k, exists);
        copy_async<1>(lines + line * LINE + k, from, exists);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) weight_grad(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char shared[];
    T *const stages = reinterpret_cast<T *>(shared);
    const Problem problem = PROBLEM;
    // Blocks that run together share their positions.
    constexpr unsigned TILES_M = ceil_div(ROWS, TILE_M), TILES_N = ceil_div(NARROW_GROUP, TILE_N);
    const int first_row = blockIdx.x % TILES_M * TILE_M, first_column = blockIdx.x / TILES_M % TILES_N * TILE_N;
    const int group = blockIdx.x / TILES_M / TILES_N % GROUPS, split = blockIdx.x / TILES_M / TILES_N / GROUPS;
    Share<SPLITS> share(split, problem.batch, ceil_div(problem.narrow.length, TILE_K));

    const auto fetch = [&](int stage, int) {
        const int first = share.step * TILE_K, count = problem.narrow.length - first;
        fetch_lines<TILE_M>(stages + stage * STAGE, [&](int line, int k, bool &exists) {
            const int row = first_row + line, position = unsigned(first + k) * STRIDE + tap_of(row) * DILATION - PAD;
            exists = row < ROWS && k < count && unsigned(position) < unsigned(problem.wide.length);
            return problem.wide.at(share.signal, group * WIDE_GROUP + channel_of(row), position);
        });
        fetch_lines<TILE_N>(stages + stage * STAGE + TILE_M * LINE, [&](int line, int k, bool &exists) {
            exists = first_column + line < NARROW_GROUP && k < count;
            return problem.narrow.at(share.signal, group * NARROW_GROUP + first_column + line, first + k);
        });
        share.advance();
    };

    // The threads of a small tile repeat each other's work, and only help to copy.
    const int own_m = threadIdx.x % DOWN, own_n = threadIdx.x / DOWN % ACROSS;
    Vector<T, RUN> rows[2][THREAD_M], columns[2][THREAD_N];
    float accumulators[THREAD_M * THREAD_N] = {};
    await_previous_kernel();
    run_pipeline<STAGES, TILE_K / RUN>(
        share.remaining, fetch,
        [&](int stage, int slice) {
            const T *const lines = stages + stage * STAGE + slice * RUN;
#pragma unroll
            for (int i = 0; i < THREAD_M; i++) rows[slice % 2][i] = vector_at<RUN>(lines + (own_m + i * DOWN) * LINE);
#pragma unroll
            for (int j = 0; j < THREAD_N; j++) columns[slice % 2][j] = vector_at<RUN>(lines + (TILE_M + own_n + j * ACROSS) * LINE);
        },
        [&](int slice) {
#pragma unroll
            for (int k = 0; k < RUN; k++)
                add_outer_product<THREAD_M, THREAD_N, true>(accumulators, [&](int i) { return to_float(rows[slice % 2][i].at[k]); },
                                                            [&](int j) { return to_float(columns[slice % 2][j].at[k]); });
        });

#pragma unroll
    for (int i = 0; i < THREAD_M * THREAD_N; i++) {
        const int row = first_row + own_m + i / THREAD_N * DOWN, column = first_column + own_n + i % THREAD_N * ACROSS;
        if (threadIdx.x < DOWN * ACROSS && row < ROWS && column < NARROW_GROUP) problem.deliver(split, group * NARROW_GROUP + column, row, accumulators[i]);
    }
}
