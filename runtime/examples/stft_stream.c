/* An STFT from host memory to host memory. The signal goes through in chunks on two streams, so
 * that one chunk's copies overlap the other's kernel. One ranged winner serves every chunk.
 *
 *     tune stft --length 256..262144 --nfft 256 --hop 32 --center 0
 *     build/examples/stft_stream 32 1000 1000000       # the hop, then each length
 */
#include "check.h"

#include <math.h>
#include <time.h>

enum {
    NFFT = 256,
    BINS = NFFT / 2 + 1,
    CHUNK_SAMPLES = 262144,
    CHUNK_FRAMES = 4096,
    STREAMS = 2,
    REPEATS = 9
};

#define FRAME_BYTES (2 * sizeof(float) * BINS)

typedef struct lane {
    CUstream stream;
    CUdeviceptr signal, bins;
} lane;

static long smaller(long a, long b) { return a < b ? a : b; }

/* `signal` and `bins` are pinned: from ordinary memory, a copy would not return until it was done.
 */
static void transform(tune_db *db, const lane *lanes, long hop, const float *signal, long frames,
                      float *bins) {
    const long chunk = smaller(CHUNK_FRAMES, 1 + (CHUNK_SAMPLES - NFFT) / hop);
    for (long first = 0; first < frames; first += chunk) {
        const lane *lane = &lanes[first / chunk % STREAMS];
        const long count = smaller(chunk, frames - first);
        tune_stft_args args = TUNE_STFT_DEFAULTS;
        args.length = NFFT + (count - 1) * hop;
        args.nfft = NFFT;
        args.hop = hop;
        args.center = 0;
        args.signal = (const float *)(uintptr_t)lane->signal;
        args.out = (void *)(uintptr_t)lane->bins;
        check_cuda(cuMemcpyHtoDAsync(lane->signal, signal + first * hop,
                                     (size_t)args.length * sizeof(float), lane->stream));
        check_tune(tune_stft(db, &args, lane->stream));
        check_cuda(cuMemcpyDtoHAsync(bins + 2 * first * BINS, lane->bins,
                                     (size_t)count * FRAME_BYTES, lane->stream));
    }
    for (int i = 0; i < STREAMS; i++) check_cuda(cuStreamSynchronize(lanes[i].stream));
}

/* The largest error in one bin of every frame, against the sum that defines it. */
static double largest_error(long hop, const float *signal, long frames, const float *bins) {
    double cosines[NFFT], largest = 0;
    for (int i = 0; i < NFFT; i++) cosines[i] = cos(2 * M_PI * i / NFFT);
    for (long frame = 0; frame < frames; frame++) {
        const long k = frame % BINS;
        double real = bins[2 * (frame * BINS + k)], imaginary = bins[2 * (frame * BINS + k) + 1];
        for (int i = 0; i < NFFT; i++) {
            const double sample = signal[frame * hop + i] * (1 - cosines[i]) / 2;
            real -= sample * cosines[i * k % NFFT];
            imaginary -= sample * cosines[(i * k + NFFT / 4) % NFFT];
        }
        const double error = hypot(real, imaginary);
        if (isnan(error)) return INFINITY;
        largest = fmax(largest, error);
    }
    return largest;
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

/* Prints the fastest of a few runs, and returns whether the result is right. */
static int measure(tune_db *db, const lane *lanes, long hop, long length) {
    const long frames = 1 + (length - NFFT) / hop;
    float *signal, *bins;
    check_cuda(cuMemAllocHost((void **)&signal, (size_t)length * sizeof(float)));
    check_cuda(cuMemAllocHost((void **)&bins, (size_t)frames * FRAME_BYTES));
    unsigned seed = 1;
    for (long i = 0; i < length; i++)
        signal[i] = (float)(int)(seed = seed * 1664525 + 1013904223) * 0x1p-31F;

    double fastest = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double started = milliseconds();
        transform(db, lanes, hop, signal, frames, bins);
        fastest = fmin(fastest, milliseconds() - started);
    }
    const double error = largest_error(hop, signal, frames, bins);
    printf("hop=%ld length=%ld frames=%ld ms=%.4f error=%.1e\n", hop, length, frames, fastest,
           error);
    check_cuda(cuMemFreeHost(signal));
    check_cuda(cuMemFreeHost(bins));
    return error < 1e-5;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s HOP LENGTH...\n", argv[0]);
        return 2;
    }
    const long hop = size_argument(argv[1], 1, CHUNK_SAMPLES);
    start_cuda();
    tune_db *db;
    check_tune(tune_open(NULL, &db));
    lane lanes[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        check_cuda(cuStreamCreate(&lanes[i].stream, CU_STREAM_NON_BLOCKING));
        check_cuda(cuMemAlloc(&lanes[i].signal, CHUNK_SAMPLES * sizeof(float)));
        check_cuda(cuMemAlloc(&lanes[i].bins, CHUNK_FRAMES * FRAME_BYTES));
    }
    int status = 0;
    for (int i = 2; i < argc; i++)
        if (!measure(db, lanes, hop, size_argument(argv[i], NFFT, 1000000000))) status = 1;
    tune_close(db);
    return status;
}
