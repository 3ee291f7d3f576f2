// DFTs of any size by Bluestein's method. Since 2jk = j^2 + k^2 - (k - j)^2, a DFT is a convolution with a chirp, and
// that can be done with FFTs of any large enough SIZE. The passes go back and forth between two buffers: in shared memory
// if they fit, and otherwise in the workspace, where the L2 cache holds them.
// Reads: size, passes, exchange, block_bytes.
#pragma once
#include "framing.cuh"

constexpr int SIZE = @(size), BLOCK_BYTES = @(shared_bytes);

// `chirp` is exp(-pi i j^2 / NFFT), and `response` the FFT of its conjugate, over SIZE.
#define CHIRP_PARAMETERS const Complex *__restrict__ table, const Complex *__restrict__ chirp, const Complex *__restrict__ response, Complex *workspace

INLINE Complex *own_memory(Complex *workspace) {
    extern __shared__ __align__(16) unsigned char shared[];
    return @(exchange == "shared") ? reinterpret_cast<Complex *>(shared) : workspace + (unsigned long long)blockIdx.x * (BLOCK_BYTES / sizeof(Complex));
}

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

    // Leaves the conjugate of each convolution, because the inverse FFT is the forward one between two conjugations.
    // The response suits all the inputs and half the outputs; REVERSED, it suits half the inputs and all the outputs.
    template <bool REVERSED> INLINE void convolve(const Complex *table, const Complex *response) {
        __syncthreads();
        transform(table);
        for_each<SIZE, true>([&](unsigned frame, unsigned j) {
            Complex &point = current[frame * SIZE + j];
            point = conjugate(point * __ldg(response + (REVERSED && j > 0 ? SIZE - j : j)));
        });
        __syncthreads();
        transform(table);
    }
};
