// The bias's gradient alone: each channel's sum of dy. With channels last, that is the sum of a matrix's rows.
#include "sums.cuh"

extern "C" __global__ void __launch_bounds__(SUMMING_THREADS, 2) sum_dy(const T *dy, float *parts, int batch, int outputs) {
    const int length = @(is_range(p.outputs) and "outputs" or p.outputs);
    await_previous_kernel();
    make_bias_part({dy, length, CHANNELS_LAST ? COUT : length, (long long)COUT * length}, batch, parts);
}

extern "C" __global__ void __launch_bounds__(SUMMING_THREADS) sum_parts(const float *parts, T *dbias) {
    await_previous_kernel();
    add_bias_parts(parts, dbias, blockIdx.x);
}
