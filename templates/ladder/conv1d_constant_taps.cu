// The taps are in constant memory, which gives one value to a whole warp without using the load unit.
// The copy that puts them there races if two streams run this kernel with different filters.
#include "conv1d.cuh"

__constant__ float taps[TAPS];

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PARAMETERS) {
    __shared__ float halo[SPAN + TAPS - 1];
    const Stretch stretch(x, y, @(p.length));
    stretch.fetch(halo);
    float sum = 0;
#pragma unroll 64
    for (int t = 0; t < TAPS; t++) sum += taps[t] * halo[threadIdx.x + t];
    stretch.store(threadIdx.x, sum);
}
