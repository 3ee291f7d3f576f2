// Polyphase resampling of rows. Its weights repeat after a cycle of OUTPUTS outputs, which takes INPUTS inputs. The lanes
// of a warp take the same RUN neighbouring outputs of different cycles, so each weight is read once for all of them, and each
// input once for the whole run. The weights lie in shared memory as those runs meet them, with zeros where an output
// does not reach an input. Blocks stay resident, and fetch the next tile of cycles while they work on one.
//
// Each cycle has its own row of inputs in shared memory, and its own row of outputs. Rows are an odd distance apart, so lanes
// never meet in a bank. If a cycle has an odd number of inputs, the signal is like that already, and is copied as it lies.
#include "../common/async_copy.cuh"
#include "upsampled.cuh"

constexpr int THREADS = @(threads), STAGES = @(stages), RUN = @(run), REPEAT = @(repeats), CYCLES = 32 * REPEAT;
constexpr int OUTPUTS = @(cycle_outputs), INPUTS = (long long)OUTPUTS * STRIDE / UP, RUNS = ceil_div(OUTPUTS, RUN);
constexpr int WINDOW = @(window), ORIGIN = -(PAD / UP); // the inputs of a run, and the first of the first cycle
constexpr int HALO = @(halo), BOX_ROW = OUTPUTS | 1, UNIT = 16 / sizeof(T);
constexpr bool AS_IT_LIES = INPUTS % 2;
constexpr int HALO_ROW = AS_IT_LIES ? INPUTS : HALO | 1, HALO_UNITS = ceil_div((CYCLES - 1) * HALO_ROW + HALO, UNIT) + 1;

struct Shared {
    T halos[STAGES][HALO_UNITS * UNIT];
    Sum box[CYCLES][BOX_ROW];
    Weight weights[RUNS][WINDOW][RUN];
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
    INLINE int first_input() const { return first_cycle * INPUTS + ORIGIN; }
    INLINE int shift(const Problem &problem) const { return AS_IT_LIES ? misalignment(row(problem).x + first_input()) : 0; } // of its halo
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

INLINE void fetch_units(T *halo, const T *signal, int first, int length) {
#pragma unroll 4
    for (int i = threadIdx.x * UNIT; i < HALO_UNITS * UNIT; i += THREADS * UNIT) {
        if (first + i >= 0 && first + i <= length - UNIT) {
            copy_async<UNIT>(halo + i, signal + first + i, UNIT);
        } else {
#pragma unroll 1
            for (int j = i; j < i + UNIT; j++) halo[j] = unsigned(first + j) < unsigned(length) ? signal[first + j] : T{};
        }
    }
}

INLINE void fetch(const Problem &problem, const Tile &tile, T *halo) {
    const T *const signal = tile.row(problem).x;
    if (AS_IT_LIES) fetch_units(halo, signal, tile.first_input() - tile.shift(problem), problem.length);
#pragma unroll 1
    for (int cycle = threadIdx.x / 32; !AS_IT_LIES && cycle < CYCLES; cycle += THREADS / 32) {
        const int first = tile.first_input() + cycle * INPUTS;
        if (first >= 0 && first <= problem.length - HALO) fetch_cycle<true>(halo + cycle * HALO_ROW, signal, first, problem.length);
        else fetch_cycle<false>(halo + cycle * HALO_ROW, signal, first, problem.length);
    }
    commit_copies();
}

INLINE void filter(Shared &shared, const T *halo) {
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    for (int run = threadIdx.x / 32; run < RUNS; run += THREADS / 32) {
        const T *const inputs = halo + lane * HALO_ROW + first_input(run);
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
        filter(shared, shared.halos[number % STAGES] + tile.shift(problem));
        __syncthreads();
        if (STAGES == 1) fetch_next();
        store(problem, tile, shared);
    }
}
