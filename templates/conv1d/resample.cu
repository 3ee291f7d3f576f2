// Polyphase resampling of rows. Its weights repeat after a cycle of OUTPUTS outputs, which takes INPUTS inputs. The lanes
// of a warp take the same RUN neighbouring outputs of different cycles, so each weight is read once for all of them, and each
// input once for the whole run. A first launch lays the weights out as those runs meet them, with zeros where an output
// does not reach an input.
//
// Each cycle has its own row of inputs in shared memory, and its own row of outputs. Their lengths are odd, so lanes never meet
// in a bank.
#include "../common/async_copy.cuh"
#include "upsampled.cuh"

constexpr int THREADS = @(threads), RUN = @(run), REPEAT = @(repeats), CYCLES = 32 * REPEAT;
constexpr int OUTPUTS = @(cycle_outputs), INPUTS = (long long)OUTPUTS * STRIDE / UP, RUNS = ceil_div(OUTPUTS, RUN);
constexpr int WINDOW = @(window), ORIGIN = -(PAD / UP); // the inputs of a run, and the first of the first cycle
constexpr int HALO = @(halo), HALO_ROW = HALO | 1, BOX_ROW = OUTPUTS | 1, BOX = ceil_div(CYCLES * HALO_ROW * sizeof(T), 16) * 16;
static_assert((long long)INPUTS * UP == (long long)OUTPUTS * STRIDE && BOX + CYCLES * BOX_ROW * sizeof(Sum) == SHARED_BYTES, "a cycle is whole, and its rows fit");

// The first input that a run meets, counted from ORIGIN.
INLINE int first_input(int run) { return ((long long)run * RUN * STRIDE - PAD % UP + UP - 1) / UP; }

extern "C" __global__ void __launch_bounds__(THREADS) arrange(PROBLEM_PARAMETERS, Weight *arranged) {
    const Problem problem = PROBLEM;
    const unsigned index = blockIdx.x * THREADS + threadIdx.x, run = index / RUN / WINDOW % RUNS, channel = index / RUN / WINDOW / RUNS;
    const long long distance = (ORIGIN + first_input(run) + (long long)(index / RUN % WINDOW)) * UP + PAD - (long long)(run * RUN + index % RUN) * STRIDE;
    await_previous_kernel();
    if (channel < COUT) arranged[index] = distance >= 0 && distance % DILATION == 0 && distance / DILATION < TAPS ? problem.weight(channel, distance / DILATION) : Weight{};
}

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PROBLEM_PARAMETERS, const Weight *arranged) {
    extern __shared__ __align__(16) unsigned char shared[];
    T *const halo = reinterpret_cast<T *>(shared);
    Sum *const box = reinterpret_cast<Sum *>(shared + BOX);
    const Problem problem = PROBLEM;
    const unsigned lane = threadIdx.x % 32, per_row = ceil_div(problem.outputs, CYCLES * OUTPUTS), first_cycle = blockIdx.x % per_row * CYCLES;
    const Row row(problem, blockIdx.x / per_row);

    await_previous_kernel();
    for (unsigned cycle = threadIdx.x / 32; cycle < CYCLES; cycle += THREADS / 32) {
        const int first = (first_cycle + cycle) * INPUTS + ORIGIN + lane;
#pragma unroll 8
        for (int i = 0; i < HALO; i += 32)
            if (i + lane < HALO) copy_async<1>(halo + cycle * HALO_ROW + lane + i, row.x + first + i, unsigned(first + i) < unsigned(problem.length));
    }
    commit_copies();
    await_copies<0>();
    __syncthreads();

#pragma unroll 1
    for (int run = threadIdx.x / 32; run < RUNS; run += THREADS / 32) {
        const T *const inputs = halo + lane * HALO_ROW + first_input(run);
        const Weight *const weights = arranged + (row.channel * RUNS + run) * (WINDOW * RUN);
        Sum sums[REPEAT][RUN] = {};
#pragma unroll 4
        for (int k = 0; k < WINDOW; k++) {
            const Vector<Weight, RUN> own = read_run<RUN, least(RUN, 16 / sizeof(Weight))>(weights + k * RUN, RUN);
#pragma unroll
            for (int i = 0; i < REPEAT * RUN; i++) add_product(sums[i / RUN][i % RUN], own.at[i % RUN], widened(inputs[i / RUN * 32 * HALO_ROW + k]));
        }
#pragma unroll
        for (int i = 0; i < REPEAT * RUN; i++)
            if (OUTPUTS % RUN == 0 || run * RUN + i % RUN < OUTPUTS) box[(i / RUN * 32 + lane) * BOX_ROW + run * RUN + i % RUN] = sums[i / RUN][i % RUN];
    }
    __syncthreads();

    // The zeros among the weights turn an infinity or a NaN into NaNs beyond the filter's reach. Such outputs are made again.
    const int first_output = first_cycle * OUTPUTS;
    for (unsigned i = threadIdx.x; i < min(CYCLES * OUTPUTS, problem.outputs - first_output); i += THREADS) {
        const Sum sum = box[i + i / OUTPUTS * (BOX_ROW - OUTPUTS)];
        problem.store(row.y + first_output + i, problem.finish(is_nan(sum) ? direct_sum(problem, blockIdx.x / per_row / COUT, row.channel, first_output + i) : sum, row.channel));
    }
}
