// Implicit GEMM on CUDA cores, for any convolution. A block owns tile_m output channels of one group at
// tile_n positions. Each step brings some input channels' weights and a halo of their inputs into shared
// memory, and every tap is a shifted view of that halo. A thread keeps thread_m x thread_n accumulators. Its
// positions come in runs, side by side with those of the other lanes, and a run's taps share a window of
// inputs in registers.
//
// Where the filter is spread over the output, a block takes one phase: every PHASES-th output, which is an
// ordinary filter made of every PERIOD-th tap. TAPS and DILATION are then that filter's.
#include "../common/async_copy.cuh"
#include "../common/outer_product.cuh"
#include "problem.cuh"

constexpr int TILE_M = @(tile_m), TILE_N = @(tile_n), THREAD_M = @(thread_m), THREAD_N = @(thread_n);
constexpr int RUN = @(run), LANES_N = @(lanes_n), THREADS = @(threads), STAGES = @(stages);
constexpr int CHANNELS = @(channels), CHUNK = @(chunk), DEPTH = CHANNELS * CHUNK, CHUNKS = TAPS / CHUNK; // a step's k
constexpr int SPACING = @(spacing), HALO = @(halo), HALO_ROW = @(halo_row); // the halo holds every SPACING-th input
constexpr int COPY = @(copy_width), SKEW = @(skew); // the halo starts SKEW inputs early, to be copied in aligned vectors
constexpr int WEIGHT_ROW = TILE_M + 4, VECTOR = gcd(THREAD_M, 4), START_OF_HALO = ceil_div(DEPTH * WEIGHT_ROW, 4) * 4, STAGE = @(stage_elements);
constexpr int PERIOD = @(p.period);
constexpr bool GATHERS_WEIGHTS = SWAPPED || PHASES > 1; // otherwise they are copied as they lie
constexpr bool RAGGED_M = GROUP_COUT % TILE_M != 0, RAGGED_K = GROUP_CIN % CHANNELS != 0;
static_assert(TAPS % CHUNK == 0 && (CHUNKS == 1 || CHANNELS == 1), "a step's weights for an output channel lie together");
static_assert(HALO <= HALO_ROW && START_OF_HALO + CHANNELS * HALO_ROW <= STAGE && STAGES * STAGE * sizeof(T) == SHARED_BYTES, "the stages fit");

// How far a thread's j-th output lies from its first.
INLINE constexpr int position(int j) { return j / RUN * LANES_N * RUN + j % RUN; }

// The inputs of a run's outputs, as one tap follows another. Each vector is read once.
struct Window {
    static constexpr int APART = STRIDE / SPACING, VECTORS = (RUN - 1) * APART / RUN + 2;
    Vector<T, RUN> ring[VECTORS];

    static INLINE int place(int output, int tap) { return SKEW + output * APART + tap * (DILATION / SPACING); }

    INLINE void slide(const T *halo, int tap) {
#pragma unroll
        for (int i = 0; i < VECTORS; i++) {
            const int vector = place(0, tap) / RUN + i;
            if (vector <= place(RUN - 1, tap) / RUN && (tap == 0 || vector > place(RUN - 1, tap - 1) / RUN))
                ring[vector % VECTORS] = vector_at<RUN>(halo + vector * RUN);
        }
    }

    INLINE T at(int output, int tap) const { return ring[place(output, tap) / RUN % VECTORS].at[place(output, tap) % RUN]; }
};

// The filter that makes one phase's outputs. Its taps are the whole filter's in reverse, and some phases have one fewer.
struct Phase {
    int number = 0, least_tap = 0, pad = PAD;
    bool has_taps = true, lacks_first = false;

    INLINE Phase(unsigned number) {
        if constexpr (PHASES > 1) {
            constexpr unsigned COMMON = PHASES / PERIOD; // divides the distance between any two taps
            const unsigned place = number + PAD;
            this->number = number;
            least_tap = place / COMMON % PERIOD * @(p.inverse)u % PERIOD;
            has_taps = place % COMMON == 0 && least_tap < FILTER_TAPS;
            lacks_first = FILTER_TAPS % PERIOD != 0 && tap(0) >= FILTER_TAPS;
            pad = has_taps ? (TAPS - 1) * DILATION - (int(place) - least_tap * DILATION * int(COMMON)) / PHASES : 0;
        }
    }

    INLINE int tap(int own) const { return PHASES == 1 ? own : least_tap + (TAPS - 1 - own) * PERIOD; }
    INLINE int outputs(int all) const { return ceil_div(all - number, PHASES); }
};

struct Tile {
    const Problem &problem;
    Phase phase;
    int signal, group, first_channel, first_output;

    INLINE void fetch_weights(T *stage, int channel, int tap) const {
        if constexpr (GATHERS_WEIGHTS) {
            for (unsigned i = threadIdx.x; i < TILE_M * DEPTH; i += THREADS) {
                const int t = i % CHUNK, m = i / CHUNK % TILE_M, c = i / CHUNK / TILE_M;
                const bool exists = first_channel + m < GROUP_COUT && channel + c < GROUP_CIN && phase.tap(tap + t) < FILTER_TAPS;
                copy_async<1>(stage + (c * CHUNK + t) * WEIGHT_ROW + m, problem.w + weight_index(group * GROUP_COUT + first_channel + m, channel + c, phase.tap(tap + t)), exists);
            }
            return;
        }
        const T *const weights = problem.w + ((long long)(group * GROUP_COUT + first_channel) * GROUP_CIN + channel) * TAPS + (FLIP ? TAPS - CHUNK - tap : tap);
        TileCopy<TILE_M, DEPTH, THREADS, 1, 1, WEIGHT_ROW, 8>::run<RAGGED_M, RAGGED_K>(
            stage, weights, GROUP_CIN * TAPS, GROUP_COUT - first_channel, (GROUP_CIN - channel) * CHUNK, threadIdx.x);
    }

    INLINE void fetch(T *stage, int step) const {
        const int channel = step / CHUNKS * CHANNELS, tap = step % CHUNKS * CHUNK;
        fetch_weights(stage, channel, tap);
        const long long row_step = problem.row_step(), channel_step = CHANNELS_LAST ? 1 : row_step, position_step = CHANNELS_LAST ? row_step : 1;
        const int first = first_output * STRIDE + tap * DILATION - phase.pad - SKEW;
        const T *const corner = problem.signal(signal) + (group * GROUP_CIN + channel) * channel_step + first * position_step;
        const auto copy = [&](int c, int i) {
            const bool inside = unsigned(first + i * SPACING) < unsigned(problem.length) && (!RAGGED_K || channel + c < GROUP_CIN);
            copy_async<COPY>(stage + START_OF_HALO + c * HALO_ROW + i, corner + c * channel_step + i * SPACING * position_step, inside ? COPY : 0);
        };
        if constexpr (CHANNELS_LAST) {
            for (unsigned i = threadIdx.x; i < CHANNELS * HALO; i += THREADS) copy(i % CHANNELS, i / CHANNELS);
        } else {
            constexpr int DOWN = gcd(CHANNELS, THREADS / gcd(THREADS, TILE_N / COPY)), ACROSS = THREADS / DOWN;
            const int own_c = DOWN > 1 ? threadIdx.x / ACROSS : 0, own_i = threadIdx.x % ACROSS * COPY;
#pragma unroll 4
            for (int i = 0; i < HALO; i += ACROSS * COPY) {
#pragma unroll
                for (int c = 0; c < CHANNELS; c += DOWN)
                    if (own_i + i < HALO) copy(own_c + c, own_i + i);
            }
        }
    }

    // Stores in pieces of ACROSS channels or ALONG positions, whichever lie together.
    INLINE void store(int own_m, int own_n, const float (&accumulators)[THREAD_M * THREAD_N]) const {
        constexpr int ACROSS = CHANNELS_LAST ? VECTOR : 1, ALONG = CHANNELS_LAST || PHASES > 1 ? 1 : RUN, PIECE = ACROSS * ALONG;
        const int channel = group * GROUP_COUT + first_channel + own_m;
        const long long channel_step = CHANNELS_LAST ? 1 : problem.outputs, output_step = CHANNELS_LAST ? COUT : 1, position_step = output_step * PHASES;
        T *const out = problem.y + (long long)signal * COUT * problem.outputs + channel * channel_step + phase.number * output_step + (first_output + own_n) * position_step;
#pragma unroll
        for (int i = 0; i < THREAD_M; i += ACROSS) {
#pragma unroll
            for (int j = 0; j < THREAD_N; j += ALONG) {
                const int channels = RAGGED_M ? GROUP_COUT - first_channel - own_m - i : ACROSS, positions = phase.outputs(problem.outputs) - first_output - own_n - position(j);
                float values[PIECE];
#pragma unroll
                for (int v = 0; v < PIECE; v++) {
                    const int row = i + v % ACROSS;
                    values[v] = problem.finish(accumulators[row * THREAD_N + j + v % ALONG], RAGGED_M ? min(channel + row, COUT - 1) : channel + row);
                }
                problem.store<gcd(PIECE, @(p.y_group_align) / sizeof(T))>(out + i * channel_step + position(j) * position_step, values,
                                                                         channels <= 0 || positions <= 0 ? 0 : CHANNELS_LAST ? channels : positions);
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
    const unsigned across = ceil_div(ceil_div(problem.outputs, PHASES), TILE_N), stretch = blockIdx.x / DOWN / PHASES, rest = stretch / across;
    const Tile tile = {problem, Phase(blockIdx.x / DOWN % PHASES), int(rest / GROUPS), int(rest % GROUPS), int(blockIdx.x % DOWN * TILE_M), int(stretch % across * TILE_N)};

    const unsigned team = threadIdx.x / LANES_N;
    const int own_m = team % (TILE_M / THREAD_M) * THREAD_M, own_n = team / (TILE_M / THREAD_M) * LANES_N * THREAD_N + threadIdx.x % LANES_N * RUN;
    Vector<T, VECTOR> weights[2][THREAD_M / VECTOR];
    Window windows[THREAD_N / RUN];
    T inputs[2][THREAD_N];
    float accumulators[THREAD_M * THREAD_N] = {};
    unsigned steps_loaded = 0;

    await_previous_kernel();
    run_pipeline<STAGES, DEPTH + DEPTH % 2>(
        tile.phase.has_taps ? ceil_div(GROUP_CIN, CHANNELS) * CHUNKS : 0, [&](int stage, int step) { tile.fetch(stages + stage * STAGE, step); },
        [&](int stage, int k) {
            if (k == DEPTH) return;
            const int channel = k / CHUNK, tap = k % CHUNK;
            // A weight of zero would not keep out an infinity or a NaN.
            steps_loaded += k == 0;
            const bool is_lacking = tap == 0 && tile.phase.lacks_first && (steps_loaded - 1) % CHUNKS == 0;
            const T *const own_weights = stages + stage * STAGE + own_m;
            const T *const own_inputs = stages + stage * STAGE + START_OF_HALO + own_n * Window::APART;
#pragma unroll
            for (int i = 0; i < THREAD_M; i += VECTOR)
                weights[k % 2][i / VECTOR] = vector_at<VECTOR>(own_weights + (channel * CHUNK + (FLIP && !GATHERS_WEIGHTS ? CHUNK - 1 - tap : tap)) * WEIGHT_ROW + i);
#pragma unroll
            for (int j = 0; j < THREAD_N; j++) {
                if (j % RUN == 0) windows[j / RUN].slide(own_inputs + channel * HALO_ROW + position(j) * Window::APART, tap);
                inputs[k % 2][j] = is_lacking ? T{} : windows[j / RUN].at(j % RUN, tap);
            }
        },
        [&](int k) {
            if (k == DEPTH) return;
            add_outer_product<THREAD_M, THREAD_N, true>(accumulators, [&](int i) { return to_float(weights[k % 2][i / VECTOR].at[i % VECTOR]); },
                                                        [&](int j) { return to_float(inputs[k % 2][j]); });
        });
    if (!BIAS && (CHANNELS_LAST || RUN > 1)) free_banks(accumulators);
    tile.store(own_m, own_n, accumulators);
}
