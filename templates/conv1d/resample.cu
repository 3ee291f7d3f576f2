// Polyphase resampling of rows. Its weights repeat after a cycle of OUTPUTS outputs, which takes INPUTS inputs. The lanes
// of a warp take the same RUN neighbouring outputs of different cycles, so each weight is read once for all of them, and each
// input once for the whole run. The weights lie in shared memory as those runs meet them, with zeros where an output
// does not reach an input. Blocks stay resident, and fetch the next tile of cycles while they work on one.
//
// Each cycle has its own row of inputs in shared memory, and its own row of outputs. Their lengths are odd, so lanes never meet
// in a bank.
#include "../common/async_copy.cuh"
#include "upsampled.cuh"

constexpr int THREADS = @(threads), STAGES = @(stages), RUN = @(run), REPEAT = @(repeats), CYCLES = 32 * REPEAT;
constexpr int OUTPUTS = @(cycle_outputs), INPUTS = (long long)OUTPUTS * STRIDE / UP, RUNS = ceil_div(OUTPUTS, RUN);
constexpr int WINDOW = @(window), ORIGIN = -(PAD / UP); // the inputs of a run, and the first of the first cycle
constexpr int HALO = @(halo), HALO_ROW = HALO | 1, BOX_ROW = OUTPUTS | 1;

struct Shared {
    Weight weights[RUNS][WINDOW][RUN];
    Sum box[CYCLES][BOX_ROW];
    T halos[STAGES][CYCLES][HALO_ROW];
};
static_assert((long long)INPUTS * UP == (long long)OUTPUTS * STRIDE && sizeof(Shared) == SHARED_BYTES, "a cycle is whole, and its rows fit");

// The first input that a run meets, counted from ORIGIN.
INLINE int first_input(int run) { return ((long long)run * RUN * STRIDE - PAD % UP + UP - 1) / UP; }

// Tiles are numbered channel by channel, so that a block seldom changes its weights.
struct Tile {
    int channel, signal, first_cycle;

    INLINE Tile(const Problem &problem, unsigned number) {
        const unsigned per_row = ceil_div(problem.outputs, CYCLES * OUTPUTS), row = number / per_row;
        channel = row / problem.batch, signal = row % problem.batch, first_cycle = number % per_row * CYCLES;
    }

    INLINE Row row(const Problem &problem) const { return Row(problem, signal * COUT + channel); }
};

INLINE void arrange(const Problem &problem, int channel, Shared &shared) {
#pragma unroll 4
    for (unsigned index = threadIdx.x; index < RUNS * WINDOW * RUN; index += THREADS) {
        const int run = index / RUN / WINDOW, k = index / RUN % WINDOW, i = index % RUN;
        const long long distance = (ORIGIN + first_input(run) + (long long)k) * UP + PAD - (long long)(run * RUN + i) * STRIDE;
        shared.weights[run][k][i] = distance >= 0 && distance % DILATION == 0 && distance / DILATION < TAPS ? problem.weight(channel, distance / DILATION) : Weight{};
    }
}

template <bool INSIDE> INLINE void fetch_cycle(T *row, const T *signal, int first, int length) {
    const int lane = threadIdx.x % 32;
    row += lane, signal += first + lane;
#pragma unroll 16
    for (int i = 0; i < HALO; i += 32)
        if (i + 32 <= HALO || i + lane < HALO) copy_async<1>(row + i, signal + i, INSIDE || unsigned(first + lane + i) < unsigned(length));
}

INLINE void fetch(const Problem &problem, const Tile &tile, T (&halo)[CYCLES][HALO_ROW]) {
#pragma unroll 1
    for (int cycle = threadIdx.x / 32; cycle < CYCLES; cycle += THREADS / 32) {
        const int first = (tile.first_cycle + cycle) * INPUTS + ORIGIN;
        if (first >= 0 && first <= problem.length - HALO) fetch_cycle<true>(halo[cycle], tile.row(problem).x, first, problem.length);
        else fetch_cycle<false>(halo[cycle], tile.row(problem).x, first, problem.length);
    }
    commit_copies();
}

INLINE void filter(Shared &shared, const T (&halo)[CYCLES][HALO_ROW]) {
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    for (int run = threadIdx.x / 32; run < RUNS; run += THREADS / 32) {
        const T *const inputs = halo[lane] + first_input(run);
        Sum sums[REPEAT][RUN] = {};
#pragma unroll 8
        for (int k = 0; k < WINDOW; k++) {
            const Vector<Weight, RUN> own = read_run<RUN, least(RUN, 16 / sizeof(Weight))>(shared.weights[run][k], RUN);
#pragma unroll
            for (int i = 0; i < REPEAT * RUN; i++) add_product(sums[i / RUN][i % RUN], own.at[i % RUN], widened(inputs[i / RUN * 32 * HALO_ROW + k]));
        }
#pragma unroll
        for (int i = 0; i < REPEAT * RUN; i++)
            if (OUTPUTS % RUN == 0 || run * RUN + i % RUN < OUTPUTS) shared.box[i / RUN * 32 + lane][run * RUN + i % RUN] = sums[i / RUN][i % RUN];
    }
}

// The zeros among the weights turn an infinity or a NaN into NaNs beyond the filter's reach. Such outputs are made again.
INLINE void store(const Problem &problem, const Tile &tile, const Shared &shared) {
    const int first = tile.first_cycle * OUTPUTS;
    T *const out = tile.row(problem).y + first;
    for (unsigned i = threadIdx.x; i < min(CYCLES * OUTPUTS, problem.outputs - first); i += THREADS) {
        const Sum sum = shared.box[i / OUTPUTS][i % OUTPUTS];
        problem.store(out + i, problem.finish(is_nan(sum) ? direct_sum(problem, tile.signal, tile.channel, first + i) : sum, tile.channel));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) conv1d(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char memory[];
    Shared &shared = *reinterpret_cast<Shared *>(memory);
    const Problem problem = PROBLEM;
    const unsigned long long tiles = (unsigned long long)problem.batch * COUT * ceil_div(problem.outputs, CYCLES * OUTPUTS);
    const unsigned first = tiles * blockIdx.x / gridDim.x, end = tiles * (blockIdx.x + 1) / gridDim.x;

    await_previous_kernel();
    fetch(problem, Tile(problem, first), shared.halos[first % STAGES]);
#pragma unroll 1
    for (unsigned number = first; number < end; number++) {
        const Tile tile(problem, number);
        const auto fetch_next = [&] {
            if (number + 1 < end) fetch(problem, Tile(problem, number + 1), shared.halos[(number + 1) % STAGES]);
        };
        if (number == first || (COUT > 1 && tile.signal + tile.first_cycle == 0)) arrange(problem, tile.channel, shared);
        await_copies<0>();
        __syncthreads();
        if (STAGES > 1) fetch_next();
        filter(shared, shared.halos[number % STAGES]);
        __syncthreads();
        if (STAGES == 1) fetch_next();
        store(problem, tile, shared);
    }
}
