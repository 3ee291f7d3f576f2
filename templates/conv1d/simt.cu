// Implicit GEMM on CUDA cores, for any convolution. A block owns tile_m output channels of one group at
// tile_n positions. Each step brings some input channels' weights and a halo of their inputs into shared
// memory, and every tap is a shifted view of that halo. A thread keeps thread_m x thread_n sums; its
// positions are a warp's width apart, so a shift of any size causes no bank conflict.
#include "../common/async_copy.cuh"
#include "../common/outer_product.cuh"
#include "problem.cuh"

constexpr int TILE_M = @(tile_m), TILE_N = @(tile_n), THREAD_M = @(thread_m), THREAD_N = @(thread_n);
constexpr int LANES_N = @(lanes_n), THREADS = @(threads), STAGES = @(stages);
constexpr int CHANNELS = @(channels), CHUNK = @(chunk), DEPTH = CHANNELS * CHUNK, CHUNKS = TAPS / CHUNK; // a step's k
constexpr int SPACING = @(spacing), HALO = @(halo), HALO_ROW = HALO | 1; // it holds every SPACING-th input
constexpr int WEIGHT_ROW = TILE_M + 4, VECTOR = gcd(THREAD_M, 4), STAGE = @(stage_elements);
constexpr bool CHANNELS_LAST = @(p.channels_last), RAGGED_M = GROUP_COUT % TILE_M != 0, RAGGED_K = GROUP_CIN % CHANNELS != 0;
static_assert(TAPS % CHUNK == 0 && (CHUNKS == 1 || CHANNELS == 1), "a step's weights for an output channel lie together");

struct Tile {
    const Problem &problem;
    int signal, group, first_channel, first_output;

    INLINE void fetch(T *stage, int step) const {
        const int channel = step / CHUNKS * CHANNELS, tap = step % CHUNKS * CHUNK;
        const T *const weights = problem.w + ((long long)(group * GROUP_COUT + first_channel) * GROUP_CIN + channel) * TAPS + (FLIP ? TAPS - CHUNK - tap : tap);
        TileCopy<TILE_M, DEPTH, THREADS, 1, 1, WEIGHT_ROW, 8>::run<RAGGED_M, RAGGED_K>(
            stage, weights, GROUP_CIN * TAPS, GROUP_COUT - first_channel, (GROUP_CIN - channel) * CHUNK, threadIdx.x);

        const long long channel_step = CHANNELS_LAST ? 1 : problem.length, position_step = CHANNELS_LAST ? CIN : 1;
        const int first = first_output * STRIDE + tap * DILATION - PAD;
        const T *const corner = problem.x + (long long)signal * CIN * problem.length + (group * GROUP_CIN + channel) * channel_step + first * position_step;
        const auto copy = [&](int c, int i) {
            const bool inside = unsigned(first + i * SPACING) < unsigned(problem.length) && (!RAGGED_K || channel + c < GROUP_CIN);
            copy_async<1>(stage + DEPTH * WEIGHT_ROW + c * HALO_ROW + i, corner + c * channel_step + i * SPACING * position_step, inside);
        };
        if constexpr (CHANNELS_LAST) {
            for (unsigned i = threadIdx.x; i < CHANNELS * HALO; i += THREADS) copy(i % CHANNELS, i / CHANNELS);
        } else {
#pragma unroll 4
            for (int i = 0; i < HALO; i += THREADS) {
#pragma unroll
                for (int c = 0; c < CHANNELS; c++)
                    if (i + threadIdx.x < HALO) copy(c, i + threadIdx.x);
            }
        }
    }

    INLINE void store(int own_m, int own_n, const float (&sums)[THREAD_M * THREAD_N]) const {
        const int channel = group * GROUP_COUT + first_channel + own_m, channels_left = GROUP_COUT - first_channel - own_m;
        const long long channel_step = CHANNELS_LAST ? 1 : problem.outputs, position_step = CHANNELS_LAST ? COUT : 1;
        T *const out = problem.y + (long long)signal * COUT * problem.outputs + channel * channel_step + (first_output + own_n) * position_step;
#pragma unroll
        for (int i = 0; i < THREAD_M; i += VECTOR) {
#pragma unroll
            for (int j = 0; j < THREAD_N; j++) {
                const int valid = first_output + own_n + j * LANES_N >= problem.outputs ? 0 : RAGGED_M ? channels_left - i : VECTOR;
                float values[VECTOR];
#pragma unroll
                for (int v = 0; v < VECTOR; v++) values[v] = problem.finish(sums[(i + v) * THREAD_N + j], RAGGED_M ? min(channel + i + v, COUT - 1) : channel + i + v);
                const Vector<T, VECTOR> run = narrowed<T>(values);
                if constexpr (CHANNELS_LAST) write_run<gcd(VECTOR, @(p.y_group_align) / sizeof(T))>(out + j * LANES_N * position_step + i, run, valid);
#pragma unroll
                for (int v = 0; v < VECTOR && !CHANNELS_LAST; v++)
                    if (v < valid) out[(i + v) * channel_step + j * LANES_N] = run.at[v];
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) conv1d(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char shared[];
    T *const stages = reinterpret_cast<T *>(shared);
    const Problem problem = PROBLEM;
    // Blocks that run together share their inputs.
    constexpr unsigned DOWN = ceil_div(GROUP_COUT, TILE_M);
    const unsigned across = ceil_div(problem.outputs, TILE_N), rest = blockIdx.x / DOWN / across;
    const Tile tile = {problem, int(rest / GROUPS), int(rest % GROUPS), int(blockIdx.x % DOWN * TILE_M), int(blockIdx.x / DOWN % across * TILE_N)};

    const unsigned team = threadIdx.x / LANES_N;
    const int own_m = team % (TILE_M / THREAD_M) * THREAD_M, own_n = team / (TILE_M / THREAD_M) * LANES_N * THREAD_N + threadIdx.x % LANES_N;
    Vector<T, VECTOR> weights[2][THREAD_M / VECTOR];
    T inputs[2][THREAD_N];
    float sums[THREAD_M * THREAD_N] = {};

    await_previous_kernel();
    run_pipeline<STAGES, DEPTH + DEPTH % 2>(
        ceil_div(GROUP_CIN, CHANNELS) * CHUNKS, [&](int stage, int step) { tile.fetch(stages + stage * STAGE, step); },
        [&](int stage, int k) {
            if (k == DEPTH) return;
            const int channel = k / CHUNK, tap = k % CHUNK;
            const T *const own_weights = stages + stage * STAGE + own_m;
            const T *const own_inputs = stages + stage * STAGE + DEPTH * WEIGHT_ROW + own_n * (STRIDE / SPACING);
#pragma unroll
            for (int i = 0; i < THREAD_M; i += VECTOR)
                weights[k % 2][i / VECTOR] = vector_at<VECTOR>(own_weights + (channel * CHUNK + (FLIP ? CHUNK - 1 - tap : tap)) * WEIGHT_ROW + i);
#pragma unroll
            for (int j = 0; j < THREAD_N; j++) inputs[k % 2][j] = own_inputs[channel * HALO_ROW + j * LANES_N * (STRIDE / SPACING) + tap * (DILATION / SPACING)];
        },
        [&](int k) {
            if (k == DEPTH) return;
            add_outer_product<THREAD_M, THREAD_N>(sums, [&](int i) { return to_float(weights[k % 2][i / VECTOR].at[i % VECTOR]); },
                                                  [&](int j) { return to_float(inputs[k % 2][j]); });
        });
    tile.store(own_m, own_n, sums);
}
