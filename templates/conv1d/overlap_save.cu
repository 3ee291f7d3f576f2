// A long filter by overlap-save, with a block for each stretch. A first launch makes each channel's response.
#include "convolve.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) respond(PROBLEM_PARAMETERS, const Complex *table, Complex *responses) {
    const Problem problem = PROBLEM;
    await_previous_kernel();
    Complex points[POINTS];
#pragma unroll
    for (int i = 0; i < POINTS; i++) points[i] = Stretch<SIZE>::filter(problem, blockIdx.x, threadIdx.x + i * THREADS);
    transform(points, table);
#pragma unroll
    for (int i = 0; i < POINTS; i++) responses[(long long)blockIdx.x * SIZE + threadIdx.x + i * THREADS] = points[i];
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) conv1d(PROBLEM_PARAMETERS, const Complex *table, const Complex *responses) {
    const Problem problem = PROBLEM;
    const Stretch<SIZE> stretch(problem, blockIdx.x, @(per_row), threadIdx.x);
    // This kernel starts only once `respond` has waited, so the signal is ready though the response may not be.
    Complex points[POINTS];
#pragma unroll
    for (int i = 0; i < POINTS; i++) points[i] = stretch.read(i * THREADS);
    transform(points, table);
    await_previous_kernel();
    correlate(points, responses + (long long)stretch.row.channel * SIZE, table);
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        if (threadIdx.x + i * THREADS >= Stretch<SIZE>::KEPT) break;
        stretch.write(i * THREADS, points[i]);
    }
}
