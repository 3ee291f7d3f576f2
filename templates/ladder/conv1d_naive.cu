// A thread for each output. Each product takes two loads from global memory, and a test of the edge.
#include "conv1d.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PARAMETERS) {
    const Stretch stretch(x, y, @(p.length));
    float sum = 0;
    for (int t = 0; t < TAPS; t++)
        if (stretch.has_input(threadIdx.x + t)) sum += w[t] * *stretch.input(threadIdx.x + t);
    stretch.store(threadIdx.x, sum);
}
