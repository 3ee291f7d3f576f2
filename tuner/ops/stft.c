#include "tuner/ops/stft.h"

#include <math.h>

enum { CLAMP_BELOW_TYPICAL = 64 };

bool stft_takes_magnitudes(const problem *problem) {
    return problem_integer(problem, "output") == TUNE_MAGNITUDE ||
           problem_integer(problem, "mel_of");
}

/* Slaney's mel scale up to 8 kHz, as a share of that. */
static double share_of_band(double share_of_scale) {
    const double step = log(6.4) / 27, mel = share_of_scale * (15 + log(8) / step);
    return (mel < 15 ? mel / 15 : exp((mel - 15) * step)) / 8;
}

/* Timing needs bands like a real bank's. The other pass has any: empty, wide and out of order. */
static void make_bands(const buffer_spec *spec, data_pass pass, double *values) {
    const int64_t mels = spec->columns / 2, bins = (int64_t)spec->start.high;
    for (int64_t mel = 0; mel < mels; mel++) {
        const double low = share_of_band((double)mel / (double)(mels + 1)) * (double)(bins - 1);
        const double high =
            share_of_band((double)(mel + 2) / (double)(mels + 1)) * (double)(bins - 1);
        int64_t first = (int64_t)low + 1, count = (int64_t)ceil(high) - first;
        if (pass == PASS_SIGNS) {
            first = mel * 7919 % bins;
            count = mel == 0 ? bins : mel * 13 % 23;
        }
        values[2 * mel] = (double)first;
        values[2 * mel + 1] = fmax(0, fmin((double)count, (double)(bins - first)));
    }
}

/* The window is random, since a winner must serve any. */
static int buffers(const problem *problem, buffer_spec specs[MAX_BUFFERS]) {
    const int64_t batch = problem_integer(problem, "batch"),
                  mels = problem_integer(problem, "mels");
    const int64_t bins = problem_integer(problem, "nfft") / 2 + 1;
    const int64_t parts = problem_integer(problem, "output") == TUNE_COMPLEX ? 2 : 1;
    const element_type out_type =
        problem_integer(problem, "out_dtype") == TUNE_F16 ? TYPE_F16 : TYPE_F32;
    specs[STFT_SIGNAL] = vector_spec("signal", TYPE_F32, problem_integer(problem, "length"), -1, 1);
    specs[STFT_WINDOW] = vector_spec("window", TYPE_F32, problem_integer(problem, "win"), 0.25, 1);
    specs[STFT_OUT] =
        vector_spec("out", out_type, stft_frames(problem) * stft_row(problem) * parts, 0, 0);
    specs[STFT_MEL_BANDS] = vector_spec("mel_bands", TYPE_I32, 2 * mels, 0, (double)bins);
    specs[STFT_MEL_WEIGHTS] = vector_spec("mel_weights", TYPE_F32, mels, 0.125, 1);
    specs[STFT_SIGNAL].rows = specs[STFT_OUT].rows = batch;
    specs[STFT_MEL_WEIGHTS].rows = bins;
    specs[STFT_WINDOW].alignment = specs[STFT_MEL_BANDS].alignment = 8;
    specs[STFT_OUT].alignment *= (int)parts;
    specs[STFT_OUT].role = ROLE_OUT;
    specs[STFT_OUT].start.kind = START_POISON;
    specs[STFT_MEL_BANDS].start.kind = START_MADE;
    specs[STFT_MEL_BANDS].start.make = make_bands;
    return mels ? STFT_MEL_WEIGHTS + 1 : STFT_MEL_BANDS;
}

static void declare_arguments(const problem *problem, text *plan) {
    (void)problem;
    text_add(plan, "real scale 1 any\nreal log_base 10 any\nreal clamp 1e-10 any\n");
}

/* A real FFT is counted as 2.5 n log2 n operations. A long hop skips some samples. */
static work count_work(const problem *problem) {
    buffer_spec specs[MAX_BUFFERS];
    buffers(problem, specs);
    const double nfft = (double)problem_integer(problem, "nfft");
    const double frames = (double)(stft_frames(problem) * problem_integer(problem, "batch"));
    const double read = fmin((double)buffer_bytes(&specs[STFT_SIGNAL]),
                             4 * frames * (double)problem_integer(problem, "win"));
    return (work){frames * 2.5 * nfft * log2(nfft), read + (double)buffer_bytes(&specs[STFT_OUT]),
                  UNIT_F32};
}

/* A bin's typical power or magnitude. */
static double typical_level(const problem *problem) {
    const double power =
        (double)problem_integer(problem, "win") * pow(problem_field(problem, "scale")->real, 2) / 2;
    return stft_takes_magnitudes(problem) ? sqrt(power) : power;
}

/* The scale keeps sums within f16. The clamp is high enough to be met, and to keep the logarithm
 * away from values that are all rounding error. */
static void vary_arguments(problem *problem, data_pass pass) {
    problem_put_real(problem, "scale",
                     (pass == PASS_SIGNS ? -0.75 : 1.25) /
                         sqrt((double)problem_integer(problem, "win")));
    problem_put_real(problem, "log_base", pass == PASS_SIGNS ? 10 : M_E);
    problem_put_real(problem, "clamp", typical_level(problem) / CLAMP_BELOW_TYPICAL);
}

static bool has_small_factors(int64_t n) {
    for (int64_t factor = 2; factor <= 7; factor++)
        while (n % factor == 0) n /= factor;
    return n == 1;
}

/* An FFT spreads its error evenly over a frame's bins, so a frame is judged by its norm. A mel band
 * may hold a single faint bin, so it is allowed a share of the typical level instead. */
static tolerance allowed_error(const problem *problem, data_pass pass) {
    (void)pass;
    const int64_t output = problem_integer(problem, "output");
    const bool narrow = problem_integer(problem, "out_dtype") == TUNE_F16;
    const double rounding = narrow ? element_roundoff(TYPE_F16) : 0,
                 subnormal = narrow ? 0x1p-25 : 0;
    const double bound = has_small_factors(problem_integer(problem, "nfft")) ? 1e-6 : 3e-6;
    if (output == TUNE_LOG_MEL) {
        /* The lower the clamp, the fainter the bins whose error the logarithm magnifies. */
        const double depth = fmax(1, typical_level(problem) / CLAMP_BELOW_TYPICAL /
                                         fmax(problem_field(problem, "clamp")->real, 1e-30));
        const double per_nat = fmax(1, 1 / fabs(log(problem_field(problem, "log_base")->real)));
        return (tolerance){.relative = rounding + 1e-6,
                           .absolute = 100 * bound * per_nat *
                                       (stft_takes_magnitudes(problem) ? depth : sqrt(depth))};
    }
    if (output == TUNE_MEL)
        return (tolerance){.relative = rounding + 20 * bound,
                           .absolute = 4 * bound * typical_level(problem) + subnormal};
    return (tolerance){.relative = rounding + bound * (output == TUNE_POWER ? 2 : 1),
                       .absolute = subnormal,
                       .frame = {stft_row(problem), output == TUNE_COMPLEX ? 2 : 1,
                                 problem_integer(problem, "layout") == TUNE_FRAME_MAJOR
                                     ? 1
                                     : stft_frames(problem)}};
}

const op stft_op = {
    .operation = &stft_operation,
    .default_space = "builtin:spaces/stft.lua",
    .kernels = "builtin:templates/vendor/stft.cu",
    .vendor_part = "fft_only",
    .buffers = buffers,
    .declare_arguments = declare_arguments,
    .work = count_work,
    .vary_arguments = vary_arguments,
    .tolerance = allowed_error,
    .load = stft_load,
    .attach = stft_attach,
    .reference = stft_reference,
    .baseline_open = stft_open,
    .baseline_run = stft_run,
    .baseline_name = stft_name,
    .baseline_close = stft_close,
};
