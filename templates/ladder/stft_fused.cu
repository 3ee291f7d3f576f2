// One launch. The bins are in shared memory already, which is all that the transpose needed.
#include "stft.cuh"

extern "C" __global__ void stft(PARAMETERS) {
    __shared__ Rows rows;
    const Block block = BLOCK;
    block.for_each(NFFT, [&](int row, unsigned frame, int i) { put(rows[row], i, window[i] * block.sample(signal, frame, i)); });
    transform(rows);
    block.store_transposed(rows, scale, out);
}
