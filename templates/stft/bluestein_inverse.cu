// From a spectrum to a signal in one kernel, for any nfft. A frame is the real part of the DFT of its conjugated bins,
// of which those between the real ones count twice.
#include "chirp.cuh"
#include "synthesis.cuh"

static_assert(2 * FRAMES * SIZE * sizeof(Complex) + Overlaps<1>::FLOATS * sizeof(float) <= BLOCK_BYTES, "a block's memory holds both buffers and the tails");

extern "C" __global__ void __launch_bounds__(BLOCK) stft(PROBLEM_PARAMETERS, CHIRP_PARAMETERS) {
    Complex *const memory = own_memory(workspace);
    const Problem problem = PROBLEM;
    Buffers buffers = {memory, memory + FRAMES * SIZE};

    for (unsigned run = blockIdx.x; run < problem.runs_each * problem.batch; run += gridDim.x) {
        const Overlaps<1> overlaps(problem, reinterpret_cast<float *>(memory + 2 * FRAMES * SIZE), run);
        for (int round = 0; overlaps.has(round); round++) {
            for_each<SIZE, true>([&](unsigned frame, unsigned k) {
                const Bins bins(problem, overlaps.signal, overlaps.frame_of(round) + frame);
                buffers.current[frame * SIZE + k] = k < HALF_BINS ? (k == 0 || 2 * k == NFFT ? 1 : 2) * (conjugate(bins[k]) * __ldg(chirp + k)) : Complex{};
            });
            buffers.convolve<true>(table, response);
            overlaps.add(round, [&](int frame, int i) {
                const Complex point = conjugate(buffers.current[frame * SIZE + WINDOW_START + i]) * __ldg(chirp + WINDOW_START + i);
                return Vector<float, 1>{point.x * __ldg(window + i)};
            });
            __syncthreads();
        }
    }
}
