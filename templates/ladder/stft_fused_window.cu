// The FFT reads the signal itself. Frames overlap, so that is far less than the cut frames were.
#include "stft_separate.cu"

extern "C" __global__ void window_fft(PARAMETERS) {
    __shared__ Rows rows;
    const Block block = BLOCK;
    block.for_each(NFFT, [&](int row, unsigned frame, int i) { put(rows[row], i, window[i] * block.sample(signal, frame, i)); });
    transform(rows);
    block.for_each(BINS, [&](int row, unsigned frame, int bin) { spectra[frame][bin] = rows[row][bin]; });
}
