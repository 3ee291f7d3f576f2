// Four launches: window, FFT, scale and transpose. Each reads all that the one before has written.
#include "stft.cuh"

extern "C" __global__ void apply_window(PARAMETERS) {
    const Block block = BLOCK;
    block.for_each(NFFT, [&](int, unsigned frame, int i) { cut[frame][i] = window[i] * block.sample(signal, frame, i); });
}

extern "C" __global__ void fft(PARAMETERS) {
    __shared__ Rows rows;
    const Block block = BLOCK;
    block.for_each(NFFT, [&](int row, unsigned frame, int i) { put(rows[row], i, cut[frame][i]); });
    transform(rows);
    block.for_each(BINS, [&](int row, unsigned frame, int bin) { spectra[frame][bin] = rows[row][bin]; });
}

extern "C" __global__ void apply_scale(PARAMETERS) {
    const Block block = BLOCK;
    block.for_each(BINS, [&](int, unsigned frame, int bin) { spectra[frame][bin] = scaled(spectra[frame][bin], scale); });
}

extern "C" __global__ void transpose(PARAMETERS) {
    __shared__ Rows rows;
    const Block block = BLOCK;
    block.for_each(BINS, [&](int row, unsigned frame, int bin) { rows[row][bin] = spectra[frame][bin]; });
    __syncthreads();
    block.store_transposed(rows, 1, out);
}
