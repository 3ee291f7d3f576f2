// A block copies its inputs to shared memory once, with zeros beyond the edges, so the loop has no test.
#include "conv1d.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PARAMETERS) {
    __shared__ float halo[SPAN + TAPS - 1];
    const Stretch stretch(x, y, @(p.length));
    stretch.fetch(halo);
    float sum = 0;
    for (int t = 0; t < TAPS; t++) sum += w[t] * halo[threadIdx.x + t];
    stretch.store(threadIdx.x, sum);
}
