// The read-only (texture) cache takes the place of the halo: neighbouring threads find each other's
// inputs there, with no barrier. Only the blocks at a signal's ends test the edge.
#include "conv1d.cuh"

__constant__ float taps[TAPS];

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PARAMETERS) {
    const Stretch stretch(x, y, @(p.length));
    float sum = 0;
    if (stretch.has_input(0) && stretch.has_input(SPAN + TAPS - 2)) {
#pragma unroll 64
        for (int t = 0; t < TAPS; t++) sum += taps[t] * __ldg(stretch.input(threadIdx.x) + t);
    } else {
#pragma unroll 1
        for (int t = 0; t < TAPS; t++)
            if (stretch.has_input(threadIdx.x + t)) sum += taps[t] * __ldg(stretch.input(threadIdx.x + t));
    }
    stretch.store(threadIdx.x, sum);
}
