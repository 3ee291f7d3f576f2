// A whole STFT in one kernel, for any nfft.
#include "chirp.cuh"
#include "problem.cuh"

static_assert(2 * FRAMES * SIZE * sizeof(Complex) == BLOCK_BYTES, "a block's memory holds both buffers");
static_assert(Output::LEVEL_BYTES <= FRAMES * SIZE * sizeof(Complex), "the mel bank's levels fit the spare buffer");

extern "C" __global__ void __launch_bounds__(BLOCK) stft(PROBLEM_PARAMETERS, CHIRP_PARAMETERS) {
    Complex *const memory = own_memory(workspace);
    const Problem problem = PROBLEM;
    Buffers buffers = {memory, memory + FRAMES * SIZE};

    for (unsigned first = blockIdx.x * FRAMES; first < problem.frames; first += gridDim.x * FRAMES) {
        for_each<SIZE, true>([&](unsigned frame, unsigned j) {
            Complex point = {0, 0};
            if (j < NFFT) point = Frame(problem, first + frame).sample(j) * window_at(window, j) * __ldg(chirp + j);
            buffers.current[frame * SIZE + j] = point;
        });
        buffers.convolve<false>(table, response);

        const Output output = {problem, {first, problem.frames - first}, reinterpret_cast<float *>(buffers.spare)};
        for_each<HALF_BINS>([&](unsigned frame, unsigned k) {
            output.put(frame, k, output.gain() * (conjugate(buffers.current[frame * SIZE + k]) * __ldg(chirp + k)));
        });
        output.finish();
        __syncthreads();
    }
}
