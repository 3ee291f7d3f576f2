// Interpolation: a filter that is spread over the output, with one input channel. A thread takes RUN neighbouring
// places of the input, and makes the PHASES outputs of each from a window in registers. Each output meets only its own
// phase's taps. A warp's outputs pass through shared memory, so that its stores are whole lines.
#include "problem.cuh"
#include "window.cuh"

constexpr int THREADS = @(threads), RUN = @(run), REPEAT = @(repeats), EACH = RUN * PHASES; // a thread's outputs in one repeat
constexpr int BACK = (TAPS - 1) * DILATION / PHASES; // the earliest input of a place is this far before it
constexpr int PITCH = EACH | 1;                      // so that the lanes' outputs start in different banks
constexpr bool X_ALIGNED = @(p.x_row_align == 16);
static_assert(RUN % N == 0 && THREADS * PITCH * sizeof(float) == SHARED_BYTES, "a run is whole vectors, and a thread's outputs fit");

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) float boxes[];
    const Problem problem = PROBLEM;
    const unsigned lane = threadIdx.x % 32, warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, per_row = @(per_row);
    await_previous_kernel();
    if (warp >= problem.batch * COUT * per_row) return;
    const Row row(problem, warp / per_row);
    float *const box = boxes + (threadIdx.x - lane) * PITCH;

    // Place 0 is the one that has output 0.
    constexpr int ORIGIN = PAD / PHASES - BACK;
    const int first_place = warp % per_row * (32 * RUN * REPEAT), shift = ((X_ALIGNED ? 0 : misalignment(row.x)) + ORIGIN) & (N - 1);
    Window<RUN + BACK> windows[REPEAT];
#pragma unroll
    for (int repeat = 0; repeat < REPEAT; repeat++) {
        const int first = first_place + (repeat * 32 + lane) * RUN + ORIGIN - shift;
        windows[repeat].read(shift, [&](int i) { return read_unit(row.x, first + i * N, problem.length); });
    }

#pragma unroll
    for (int repeat = 0; repeat < REPEAT; repeat++) {
        windows[repeat].align(shift);
        float accumulators[EACH] = {};
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++) {
            const float weight = problem.weight(row.channel, tap);
#pragma unroll
            for (int i = 0; i < RUN; i++) accumulators[i * PHASES + tap * DILATION % PHASES] += weight * windows[repeat].at(i + BACK - tap * DILATION / PHASES);
        }
        if (repeat > 0) __syncwarp();
#pragma unroll
        for (int i = 0; i < EACH; i++) box[lane * PITCH + i] = problem.finish(accumulators[i], row.channel);
        __syncwarp();
        const int first = (first_place + repeat * 32 * RUN) * PHASES - PAD % PHASES;
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            const unsigned at = 32 * i + lane;
            if (unsigned(first + at) < unsigned(problem.outputs)) problem.store(row.y + int(first + at), box[at + at / EACH * (PITCH - EACH)]);
        }
    }
}
