// A five-point average, as one writes kernels for other tuners: plain CUDA, with its parameters as
// macros. It leaves the border of `smooth` unwritten.
#include <stdint.h>

__global__ void stencil(float *smooth, const float *rough, int32_t width, int32_t height) {
    const int x = blockIdx.x * block_size_x + threadIdx.x;
    const int top = (blockIdx.y * block_size_y + threadIdx.y) * rows_per_thread;
    if (x < 1 || x >= width - 1) return;
#pragma unroll
    for (int y = top; y < top + rows_per_thread; y++) {
        if (y < 1 || y >= height - 1) continue;
        const float *centre = rough + (int64_t)y * width + x;
        smooth[(int64_t)y * width + x] = (centre[0] + centre[-1] + centre[1] + centre[-width] + centre[width]) * 0.2f;
    }
}
