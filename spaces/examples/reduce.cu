// A sum in two steps: each block adds up its share into the workspace, then one block adds those.
template <int THREADS> __global__ void __launch_bounds__(THREADS)
sum(const float *__restrict__ values, float *__restrict__ totals, long long count) {
    const long long stride = (long long)gridDim.x * THREADS;
    long long i = (long long)blockIdx.x * THREADS + threadIdx.x;
    float total = 0;
    for (; i + @(unroll - 1) * stride < count; i += @(unroll) * stride) {
        //% for step = 0, unroll - 1 do
        total += values[i + @(step) * stride];
        //% end
    }
    for (; i < count; i += stride) total += values[i];

    __shared__ float of_warp[THREADS / 32];
    for (int step = 16; step > 0; step /= 2) total += __shfl_down_sync(~0u, total, step);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int warp = 1; warp < THREADS / 32; warp++) total += of_warp[warp];
    totals[blockIdx.x] = total;
}
