// A thread for each output, for any signal that is complex or has zeros between its samples. It is there to be right.
#include "upsampled.cuh"

extern "C" __global__ void __launch_bounds__(@(threads)) conv1d(PROBLEM_PARAMETERS) {
    const Problem problem = PROBLEM;
    const long long index = blockIdx.x * (long long)@(threads) + threadIdx.x, signal = index / problem.outputs / COUT;
    const int channel = (CHANNELS_LAST ? index : index / problem.outputs) % COUT, output = (CHANNELS_LAST ? index / COUT : index) % problem.outputs;
    await_previous_kernel();
    if (signal < problem.batch) problem.store(y + index, problem.finish(direct_sum(problem, signal, channel, output), channel));
}
