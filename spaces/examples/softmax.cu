// Softmax along rows. A block takes a row, and each thread keeps its share of it in registers.
constexpr int THREADS = @(threads), COLUMNS = @(p.columns), EACH = (COLUMNS + THREADS - 1) / THREADS;

// Combines a value from every thread of the block.
template <typename Combine> __device__ float across_block(float value, float *of_warps, Combine combine) {
    for (int step = 16; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(~0u, value, step));
    if (THREADS == 32) return value;
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < THREADS / 32; warp++) value = combine(value, of_warps[warp]);
    return value;
}

extern "C" __global__ void __launch_bounds__(THREADS) softmax(const float *x, float *y) {
    __shared__ float largest_of_warps[THREADS / 32], sums_of_warps[THREADS / 32];
    const long long first = blockIdx.x * (long long)COLUMNS + threadIdx.x;
    float values[EACH], largest = -3e38f, sum = 0;
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        values[i] = threadIdx.x + i * THREADS < COLUMNS ? x[first + i * THREADS] : -3e38f;
        largest = fmaxf(largest, values[i]);
    }
    largest = across_block(largest, largest_of_warps, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
    for (int i = 0; i < EACH; i++) sum += values[i] = expf(values[i] - largest);
    const float scale = 1 / across_block(sum, sums_of_warps, [](float a, float b) { return a + b; });
#pragma unroll
    for (int i = 0; i < EACH; i++)
        if (threadIdx.x + i * THREADS < COLUMNS) y[first + i * THREADS] = values[i] * scale;
}
