// Depthwise convolution with channels last. A thread takes VECTOR neighbouring channels, so that a warp's
// accesses are coalesced, and makes RUN neighbouring outputs of them, reading each input once. The
// block's weights are turned in shared memory, to put the channels side by side there too.
#include "problem.cuh"

constexpr int VECTOR = @(vector), ACROSS = @(across), DOWN = @(down), RUN = @(run), CHANNELS = ACROSS * VECTOR;
constexpr int CHUNK = @(chunk); // taps that share their inputs
static_assert(CHANNELS * TAPS * sizeof(float) == SHARED_BYTES, "shared memory holds the block's weights");

// `column` is the thread's channels at position 0, and `first` the position for the first output and tap.
template <int COUNT> INLINE void apply(const Problem &problem, const T *column, int first, const float *weights, float (&accumulators)[RUN][VECTOR]) {
    constexpr int WIDTH = (RUN - 1) * STRIDE + (COUNT - 1) * DILATION + 1;
    const long long step = problem.row_step();
    column += first * step;
    Vector<T, VECTOR> inputs[WIDTH]; // those that go unused are never read
#pragma unroll
    for (int i = 0; i < WIDTH; i++) inputs[i] = read_run<VECTOR, VECTOR>(column + i * step, unsigned(first + i) < unsigned(problem.length) ? VECTOR : 0);
#pragma unroll
    for (int t = 0; t < COUNT; t++) {
        const Vector<float, VECTOR> weight = read_run<VECTOR, least(VECTOR, 4)>(weights + t * CHANNELS, VECTOR);
#pragma unroll
        for (int i = 0; i < RUN * VECTOR; i++)
            accumulators[i / VECTOR][i % VECTOR] += weight.at[i % VECTOR] * to_float(inputs[i / VECTOR * STRIDE + t * DILATION].at[i % VECTOR]);
    }
}

extern "C" __global__ void __launch_bounds__(ACROSS * DOWN) conv1d(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) float weights[];
    const Problem problem = PROBLEM;
    constexpr unsigned STRIPES = ceil_div(CIN, CHANNELS);
    const unsigned stretches = ceil_div(problem.outputs, DOWN * RUN), signal = blockIdx.x / STRIPES / stretches;
    const int first_channel = blockIdx.x % STRIPES * CHANNELS, own = threadIdx.x % ACROSS * VECTOR, channel = first_channel + own;
    const int first_output = (blockIdx.x / STRIPES % stretches * DOWN + threadIdx.x / ACROSS) * RUN;

    await_previous_kernel();
    for (int i = threadIdx.x; i < min(CHANNELS, CIN - first_channel) * TAPS; i += ACROSS * DOWN)
        weights[i % TAPS * CHANNELS + i / TAPS] = problem.weight(first_channel + i / TAPS, i % TAPS);
    __syncthreads();
    if (channel >= CIN || first_output >= problem.outputs) return;

    const T *const column = problem.signal(signal) + channel;
    const int first = first_output * STRIDE - PAD;
    float accumulators[RUN][VECTOR] = {};
#pragma unroll 1
    for (int tap = 0; tap + CHUNK <= TAPS; tap += CHUNK) apply<CHUNK>(problem, column, first + tap * DILATION, weights + tap * CHANNELS + own, accumulators);
    //% if p.taps % chunk > 0 then
    constexpr int LAST = TAPS - TAPS % CHUNK;
    apply<TAPS - LAST>(problem, column, first + LAST * DILATION, weights + LAST * CHANNELS + own, accumulators);
    //% end

    T *const out = y + ((long long)signal * problem.outputs + first_output) * COUT + channel;
#pragma unroll
    for (int i = 0; i < RUN; i++) {
#pragma unroll
        for (int j = 0; j < VECTOR; j++) accumulators[i][j] = problem.finish(accumulators[i][j], channel + j);
        if (first_output + i < problem.outputs) problem.store<VECTOR>(out + (long long)i * COUT, accumulators[i], VECTOR);
    }
}
