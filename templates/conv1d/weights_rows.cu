// The weights' gradient of a layer with few channels in a group, such as a depthwise one. A warp takes one narrow
// channel, one wide channel and CHUNK of their taps, and walks along its part of both. A lane multiplies RUN neighbouring
// elements of the narrow row with a window on the wide one, and keeps a sum for each tap. Those meet once, at the end.
#include "weights.cuh"
#include "window.cuh"

constexpr int THREADS = @(threads), RUN = @(run), REPEAT = @(repeats), SEGMENT = 32 * RUN * REPEAT;
constexpr int CHUNK = @(chunk), CHUNKS = ceil_div(TAPS, CHUNK);
constexpr bool NARROW_ALIGNED = @(p.narrow.align == 16), WIDE_ALIGNED = @(p.wide.align == 16);
static_assert(RUN % N == 0 && !CHANNELS_LAST && INTERLEAVE == 1, "a run is whole vectors of one channel");

// Runs start where the narrow row is aligned. All the reads are asked for before any is used.
INLINE void add_segment(const Problem &problem, const T *narrow, const T *wide, int segment, int first_tap, float (&sums)[CHUNK], float &narrow_sum) {
    const int early = NARROW_ALIGNED ? 0 : misalignment(narrow), offset = first_tap * DILATION - PAD;
    const int shift = ((WIDE_ALIGNED ? 0 : misalignment(wide)) - early * STRIDE + offset) & (N - 1);
    Unit runs[REPEAT][RUN / N];
    Window<(RUN - 1) * STRIDE + (CHUNK - 1) * DILATION + 1> windows[REPEAT];
#pragma unroll
    for (int repeat = 0; repeat < REPEAT; repeat++) {
        const int first = segment * SEGMENT + (repeat * 32 + threadIdx.x % 32) * RUN - early;
        const int length = first < problem.narrow.length ? problem.wide.length : 0;
#pragma unroll
        for (int i = 0; i < RUN / N; i++) runs[repeat][i] = read_unit(narrow, first + i * N, problem.narrow.length);
        windows[repeat].read(shift, [&](int i) { return read_unit(wide, first * STRIDE + offset - shift + i * N, length); });
    }
#pragma unroll
    for (int repeat = 0; repeat < REPEAT; repeat++) {
        windows[repeat].align(shift);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            const float value = to_float(runs[repeat][i / N].at[i % N]);
            narrow_sum += value;
#pragma unroll
            for (int t = 0; t < CHUNK; t++) sums[t] += value * windows[repeat].at(i * STRIDE + t * DILATION);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) weight_grad(PROBLEM_PARAMETERS) {
    const Problem problem = PROBLEM;
    // Warps that run together share a narrow row.
    const unsigned warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, rest = warp / CHUNKS / WIDE_GROUP;
    const int first_tap = warp % CHUNKS * CHUNK, in_group = warp / CHUNKS % WIDE_GROUP, channel = rest % NARROW, split = rest / NARROW;
    await_previous_kernel();
    if (split >= SPLITS) return;

    float sums[CHUNK] = {}, narrow_sum = 0;
    for (Share<SPLITS> share(split, problem.batch, @(per_row)); share.remaining > 0; share.advance())
        add_segment(problem, problem.narrow.at(share.signal, channel), problem.wide.at(share.signal, channel / NARROW_GROUP * WIDE_GROUP + in_group), share.step, first_tap, sums, narrow_sum);
#pragma unroll
    for (int t = 0; t < CHUNK; t++) {
        const float sum = sum_in_warp(sums[t]);
        if (threadIdx.x % 32 == t % 32 && first_tap + t < TAPS) problem.deliver(split, channel, in_group * TAPS + first_tap + t, sum);
    }
    if (SUMS_BIAS && first_tap == 0 && in_group == 0) {
        const float sum = sum_in_warp(narrow_sum);
        if (threadIdx.x % 32 == 0) problem.bias_part(split, channel) = sum;
    }
}
