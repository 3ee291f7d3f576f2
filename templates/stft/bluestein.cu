// A whole STFT in one kernel, for any nfft, by Bluestein's method. Since 2jk = j^2 + k^2 - (k - j)^2,
// a DFT is a convolution with a chirp, and that can be done with FFTs of any large enough SIZE.
// The passes go back and forth between two buffers: in shared memory if they fit, and otherwise in
// the workspace, where the L2 cache holds them.
#include "problem.cuh"

constexpr int SIZE = @(size), PER_BLOCK = 2 * FRAMES * SIZE;
static_assert(@(exchange == "workspace") || PER_BLOCK * sizeof(Complex) == @(shared_bytes), "shared memory holds both buffers");
static_assert(Output::LEVEL_BYTES <= FRAMES * SIZE * sizeof(Complex), "the mel bank's levels fit the spare buffer");

//% for _, pass in ipairs(passes) do
//%   define_dft(pass.radix)
//% end
struct Buffers {
    Complex *current, *spare;

    template <int RADIX, int SPAN> INLINE void pass(const Complex *table) {
        typedef Pass<SIZE, RADIX, SPAN> Step;
#pragma unroll 1
        for (unsigned item = threadIdx.x; item < FRAMES * Step::COUNT; item += BLOCK) {
            const unsigned frame = item / Step::COUNT, j = item % Step::COUNT;
            Complex v[RADIX];
            Step::template read<0>(v, current + frame * SIZE, j);
            Step::template twiddle<false>(v, table, j);
            dft(v);
            Step::template write<0>(v, spare + frame * SIZE, j);
        }
        *this = {spare, current};
        __syncthreads();
    }

    INLINE void transform(const Complex *table) {
        //% for _, pass in ipairs(passes) do
        pass<@(pass.radix), @(pass.span)>(table + @(pass.table));
        //% end
    }
};

// `chirp` is exp(-pi i j^2 / NFFT), and `response` the FFT of its conjugate, over SIZE.
extern "C" __global__ void __launch_bounds__(BLOCK)
stft(PROBLEM_PARAMETERS, const Complex *__restrict__ table, const Complex *__restrict__ chirp,
     const Complex *__restrict__ response, Complex *workspace) {
    //% if exchange == "shared" then
    extern __shared__ __align__(16) unsigned char shared[];
    Complex *const memory = reinterpret_cast<Complex *>(shared);
    //% else
    Complex *const memory = workspace + (unsigned long long)blockIdx.x * PER_BLOCK;
    //% end
    const Problem problem = PROBLEM;
    Buffers buffers = {memory, memory + FRAMES * SIZE};

    for (unsigned first = blockIdx.x * FRAMES; first < problem.frames; first += gridDim.x * FRAMES) {
        for_each<SIZE, true>([&](unsigned frame, unsigned j) {
            Complex point = {0, 0};
            if (j < NFFT) point = Frame(problem, first + frame).sample(j) * window_at(problem, j) * __ldg(chirp + j);
            buffers.current[frame * SIZE + j] = point;
        });
        __syncthreads();
        buffers.transform(table);

        // The inverse FFT is the forward one between two conjugations.
        for_each<SIZE, true>([&](unsigned frame, unsigned j) {
            Complex &point = buffers.current[frame * SIZE + j];
            point = conjugate(point * __ldg(response + j));
        });
        __syncthreads();
        buffers.transform(table);

        const Output output = {problem, {first, problem.frames - first}, reinterpret_cast<float *>(buffers.spare)};
        for_each<HALF_BINS>([&](unsigned frame, unsigned k) {
            output.put(frame, k, output.gain() * (conjugate(buffers.current[frame * SIZE + k]) * __ldg(chirp + k)));
        });
        output.finish();
        __syncthreads();
    }
}
