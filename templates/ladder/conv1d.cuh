// What the conv1d rungs share. A block makes SPAN neighbouring outputs of one signal.
// Reads: threads, span, p.taps, p.pad_left, p.pad_right.
#pragma once

constexpr int TAPS = @(p.taps), PAD = @(p.pad_left), THREADS = @(threads), SPAN = @(span);

struct Stretch {
    const float *x;
    float *y;
    int length, outputs, first;

    __device__ Stretch(const float *signals, float *results, int length) : length(length), outputs(length + @(p.pad_left + p.pad_right) - TAPS + 1) {
        const int blocks_each = (outputs + SPAN - 1) / SPAN;
        const long long signal = blockIdx.x / blocks_each;
        x = signals + signal * length, y = results + signal * outputs, first = blockIdx.x % blocks_each * SPAN;
    }

    // Both count from the block's first output, whose first tap falls on input 0.
    __device__ bool has_input(int i) const { return unsigned(first + i - PAD) < unsigned(length); }
    __device__ const float *input(int i) const { return x + (first + i - PAD); }

    __device__ void store(int i, float sum) const {
        if (first + i < outputs) y[first + i] = sum;
    }

    // The block's own inputs, and the TAPS - 1 after them that it also needs.
    __device__ void fetch(float *halo) const {
#pragma unroll
        for (int start = 0; start < SPAN + TAPS - 1; start += THREADS) {
            const int i = start + threadIdx.x;
            if (i < SPAN + TAPS - 1) halo[i] = has_input(i) ? *input(i) : 0;
        }
        __syncthreads();
    }
};

#define PARAMETERS const float *x, const float *w, float *y, int length
