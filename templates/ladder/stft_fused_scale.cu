// The FFT also scales its bins as it stores them, which saves reading and writing them all.
#include "stft_separate.cu"

extern "C" __global__ void window_fft_scale(PARAMETERS) {
    __shared__ Rows rows;
    const Block block = BLOCK;
    block.for_each(NFFT, [&](int row, unsigned frame, int i) { put(rows[row], i, window[i] * block.sample(signal, frame, i)); });
    transform(rows);
    block.for_each(BINS, [&](int row, unsigned frame, int bin) { spectra[frame][bin] = scaled(rows[row][bin], scale); });
}
