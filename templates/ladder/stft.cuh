// The steps that the STFT rungs share. The rungs differ only in where values wait between steps: in
// global memory, or on the chip. In every kernel a block takes FRAMES frames.
// Reads: frames, threads, p.frames, p.nfft, p.hop, p.center, p.length, p.batch.
#pragma once

constexpr int NFFT = @(p.nfft), HOP = @(p.hop), PAD = @(p.center * p.nfft // 2), BINS = NFFT / 2 + 1;
constexpr int FRAMES = @(frames), THREADS = @(threads);

// A row is padded, so that a column spans the banks.
typedef float2 Rows[FRAMES][NFFT + 1];

__device__ float2 scaled(float2 value, float scale) { return {scale * value.x, scale * value.y}; }

struct Block {
    int length;
    unsigned frames_each, frames;

    // Calls work(row, frame, i) for each of the block's frames, and each i below `count`.
    template <typename Work> __device__ void for_each(int count, Work work) const {
        for (unsigned row = 0; row < FRAMES && blockIdx.x * FRAMES + row < frames; row++)
            for (int i = threadIdx.x; i < count; i += THREADS) work(row, blockIdx.x * FRAMES + row, i);
    }

    // Signals are reflected at their ends.
    __device__ float sample(const float *signal, unsigned frame, int i) const {
        i += int(frame % frames_each) * HOP - PAD;
        return signal[(long long)(frame / frames_each) * length + (i < length ? abs(i) : length - 1 - (i - (length - 1)))];
    }

    // Neighbouring threads take neighbouring frames, which are neighbours in the output.
    __device__ void store_transposed(const Rows &rows, float scale, float2 *out) const {
        const unsigned row = threadIdx.x % FRAMES, frame = blockIdx.x * FRAMES + row;
        for (int bin = threadIdx.x / FRAMES; bin < BINS && frame < frames; bin += THREADS / FRAMES)
            out[((long long)(frame / frames_each) * BINS + bin) * frames_each + frame % frames_each] = scaled(rows[row][bin], scale);
    }
};

#define PARAMETERS const float *signal, const float *window, float2 *out, float (*cut)[NFFT], float2 (*spectra)[BINS], \
                   float scale, int length, int batch
#define BLOCK {@(p.length), unsigned(@(p.frames)), unsigned(@(p.frames * p.batch))}

// The transform wants its input in bit-reversed order.
__device__ void put(float2 *row, int i, float value) { row[__brev(i) / (0x100000000 / NFFT)] = {value, 0}; }

// Radix 2, in place.
__device__ void transform(Rows &rows) {
    for (int half = 1; half < NFFT; half *= 2) {
        __syncthreads();
        for (int pair = threadIdx.x; pair < NFFT / 2; pair += THREADS) {
            const int turn = pair & (half - 1), low = 2 * pair - turn;
            float sine, cosine;
            sincospif(-float(turn) / half, &sine, &cosine);
            for (float2 *row : rows) {
                const float2 a = row[low], b = row[low + half];
                const float2 turned = {cosine * b.x - sine * b.y, cosine * b.y + sine * b.x};
                row[low] = {a.x + turned.x, a.y + turned.y}, row[low + half] = {a.x - turned.x, a.y - turned.y};
            }
        }
    }
    __syncthreads();
}
