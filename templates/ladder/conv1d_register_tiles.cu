// A thread makes RUN neighbouring outputs from a window that slides through its registers, so one load
// from the halo serves RUN products. RUN is odd, which puts a warp's loads in different banks.
#include "conv1d.cuh"

constexpr int RUN = @(run);
__constant__ float taps[TAPS];

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PARAMETERS) {
    __shared__ float halo[SPAN + TAPS - 1];
    const Stretch stretch(x, y, @(p.length));
    stretch.fetch(halo);
    float *const own = halo + threadIdx.x * RUN, window[RUN], sums[RUN] = {};
    for (int i = 1; i < RUN; i++) window[i] = own[i - 1];
#pragma unroll 64
    for (int t = 0; t < TAPS; t++) {
        for (int i = 0; i < RUN; i++) window[i] = i + 1 < RUN ? window[i + 1] : own[t + RUN - 1];
        for (int i = 0; i < RUN; i++) sums[i] += taps[t] * window[i];
    }

    // Through shared memory again, so that a warp's stores are neighbours.
    __syncthreads();
    for (int i = 0; i < RUN; i++) own[i] = sums[i];
    __syncthreads();
    for (int i = 0; i < RUN; i++) stretch.store(i * THREADS + threadIdx.x, halo[i * THREADS + threadIdx.x]);
}
