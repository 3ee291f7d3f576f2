#include "runtime/stft_problem.h"

#include <inttypes.h>
#include <math.h>

const char *const stft_windows[] = {"hann", "hamming", "blackman", "rectangular", "custom", NULL};
const char *const stft_pad_modes[] = {"reflect", "zeros", NULL};
const char *const stft_layouts[] = {"frame_major", "frequency_major", NULL};
const char *const stft_outputs[] = {"complex", "magnitude", "power", "mel", "log_mel", NULL};
static const char *const out_dtypes[] = {"f32", "f16", NULL};
static const char *const levels[] = {"power", "magnitude", NULL};

/* Kernels hold a position in a signal, and a frame's number in the batch, in 32 bits. */
#define LARGEST_SIZE 2000000000
#define LARGEST_NFFT 16384

static const field_spec specs[] = {
    {"batch", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_SIZE, NULL, false,
     "signals, one after another"},
    {"length", FIELD_SIZE, FIELD_INTEGER, "2097152", 1, LARGEST_SIZE, NULL, true,
     "samples in each"},
    {"nfft", FIELD_SIZE, FIELD_INTEGER, "1024", 16, LARGEST_NFFT, NULL, true, "samples in a frame"},
    {"win", FIELD_SIZE, FIELD_INTEGER, NULL, 1, LARGEST_SIZE, NULL, false,
     "samples in the window (nfft)"},
    {"hop", FIELD_SIZE, FIELD_INTEGER, NULL, 1, LARGEST_SIZE, NULL, false,
     "samples between frames (nfft / 4)"},
    {"center", FIELD_KEY, FIELD_INTEGER, "1", 0, 1, NULL, true, "1 pads each end by nfft / 2"},
    {"pad_mode", FIELD_KEY, FIELD_WORD, "reflect", 0, 0, stft_pad_modes, false,
     "what it pads with"},
    {"onesided", FIELD_KEY, FIELD_INTEGER, "1", 0, 1, NULL, false, "1 keeps nfft / 2 + 1 bins"},
    {"layout", FIELD_KEY, FIELD_WORD, "frame_major", 0, 0, stft_layouts, false, "of the output"},
    {"output", FIELD_KEY, FIELD_WORD, "complex", 0, 0, stft_outputs, false, "what is written"},
    {"out_dtype", FIELD_KEY, FIELD_WORD, "f32", 0, 0, out_dtypes, false, "its type"},
    {"mels", FIELD_SIZE, FIELD_INTEGER, NULL, 0, 4096, NULL, false, "filters, for mel and log_mel"},
    {"mel_of", FIELD_KEY, FIELD_WORD, "power", 0, 0, levels, false, "what the filters weigh"},
    {"window", FIELD_ARGUMENT, FIELD_WORD, "hann", 0, 0, stft_windows, false,
     "one winner serves them all"},
    {"scale", FIELD_ARGUMENT, FIELD_REAL, "1", 0, 0, NULL, false, "factor on the complex bins"},
    {"log_base", FIELD_ARGUMENT, FIELD_REAL, "10", 0, 0, NULL, false, "for log_mel"},
    {"clamp", FIELD_ARGUMENT, FIELD_REAL, "1e-10", 0, 0, NULL, false,
     "the least value whose logarithm is taken"},
};

int64_t stft_pad(const problem *problem) {
    return problem_integer(problem, "center") * (problem_integer(problem, "nfft") / 2);
}

int64_t stft_frames(const problem *problem) {
    const int64_t padded = problem_integer(problem, "length") + 2 * stft_pad(problem);
    return 1 + (padded - problem_integer(problem, "nfft")) / problem_integer(problem, "hop");
}

int64_t stft_row(const problem *problem) {
    const int64_t nfft = problem_integer(problem, "nfft"), mels = problem_integer(problem, "mels");
    return mels ? mels : problem_integer(problem, "onesided") ? nfft / 2 + 1 : nfft;
}

static bool complete_framing(problem *problem, error *error) {
    const int64_t nfft = problem_integer(problem, "nfft"),
                  shortest = problem_field(problem, "length")->low;
    const bool centred = problem_integer(problem, "center");
    if (!problem_integer(problem, "win")) problem_put_integer(problem, "win", nfft);
    if (!problem_integer(problem, "hop")) problem_put_integer(problem, "hop", nfft / 4);
    if (problem_integer(problem, "win") > nfft)
        return refuse(error, "the window (win=%" PRId64 ") is longer than nfft=%" PRId64,
                      problem_integer(problem, "win"), nfft);
    if (!centred && shortest < nfft)
        return refuse(
            error, "the signal (length=%" PRId64 ") is shorter than one frame (nfft=%" PRId64 ")",
            shortest, nfft);
    if (centred && problem_integer(problem, "pad_mode") == TUNE_REFLECT && shortest <= nfft / 2)
        return refuse(error,
                      "the signal (length=%" PRId64 ") is too short to reflect %" PRId64
                      " samples at each end; pad_mode=zeros has no such limit",
                      shortest, nfft / 2);
    if (stft_frames(problem) * problem_integer(problem, "batch") > LARGEST_SIZE)
        return refuse(error, "the batch has more than %d frames", LARGEST_SIZE);
    return centred || problem_set(problem, "pad_mode", "reflect", error);
}

static bool complete_output(problem *problem, error *error) {
    const field *output = problem_field(problem, "output");
    const bool has_bank = output->low >= TUNE_MEL;
    const double base = problem_field(problem, "log_base")->real;
    if (has_bank && !problem_integer(problem, "mels"))
        return refuse(error, "output=%s needs mels, the number of filters", output->word);
    if (!has_bank && (problem_integer(problem, "mels") || problem_integer(problem, "mel_of")))
        return refuse(error, "mels and mel_of need output=mel or output=log_mel");
    if (has_bank && !problem_integer(problem, "onesided"))
        return refuse(error, "a mel bank needs onesided=1");
    return (base > 0 && base != 1) || refuse(error, "log_base must be positive, and not 1");
}

static bool complete(problem *problem, error *error) {
    static const char *const constants[] = {"nfft", "win", "hop", "mels"};
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (problem_field(problem, constants[i])->low != problem_integer(problem, constants[i]))
            return refuse(error, "%s cannot be a range; length and batch can", constants[i]);
    return complete_framing(problem, error) && complete_output(problem, error);
}

/* Periodic, as PyTorch makes them; and like PyTorch's, a window of one sample is 1. */
static void make_window(int kind, size_t count, float *values) {
    static const double terms[][3] = {{0.5, 0.5, 0}, {0.54, 0.46, 0}, {0.42, 0.5, 0.08}, {1, 0, 0}};
    for (size_t i = 0; i < count; i++) {
        const double angle = 2 * M_PI * (double)i / (double)count, *term = terms[kind];
        values[i] =
            count == 1 ? 1 : (float)(term[0] - term[1] * cos(angle) + term[2] * cos(2 * angle));
    }
}

static stock_buffer named_window(const problem *problem) {
    const int kind = (int)problem_integer(problem, "window");
    return (stock_buffer){kind == TUNE_CUSTOM_WINDOW ? NULL : "window", kind,
                          (size_t)problem_integer(problem, "win"), make_window};
}

const operation stft_operation = {"stft",   "the short-time Fourier transform of real f32 signals",
                                  specs,    COUNT_OF(specs),
                                  complete, named_window};
