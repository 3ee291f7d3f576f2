// One block, in double precision.
extern "C" __global__ void sum(const float *values, float *total, long long count) {
    __shared__ double of_thread[1024];
    double mine = 0;
    for (long long i = threadIdx.x; i < count; i += 1024) mine += values[i];
    of_thread[threadIdx.x] = mine;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int thread = 1; thread < 1024; thread++) mine += of_thread[thread];
    *total = mine;
}
