/* How the STFT is judged. */
#include "tuner/vendor/library.h"

#include <math.h>
#include <string.h>

enum { CLAMP_BELOW_TYPICAL = 64 };
#define LEAST_WEIGHT 0.25 /* of a random window */

static bool writes_signal(const problem *problem) {
    return problem_tensor(problem, "spectrum").place >= 0;
}

static bool takes_magnitudes(const problem *problem) {
    return problem_integer(problem, "output") == TUNE_MAGNITUDE ||
           problem_integer(problem, "mel_of") == TUNE_MAGNITUDE;
}

/* Slaney's mel scale up to 8 kHz, as a share of that. */
static double share_of_band(double share_of_scale) {
    const double step = log(6.4) / 27, mel = share_of_scale * (15 + log(8) / step);
    return (mel < 15 ? mel / 15 : exp((mel - 15) * step)) / 8;
}

/* Timing needs bands like a real bank's. The other pass has any: empty, wide and out of order. */
static void make_bands(const buffer_spec *spec, data_pass pass, double *values) {
    const int64_t mels = spec->rows, bins = (int64_t)spec->start.high;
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
static void choose_data(const problem *problem, buffer_spec *spec) {
    if (strcmp(spec->name, "window") == 0) spec->start.low = LEAST_WEIGHT;
    if (strcmp(spec->name, "mel_weights") == 0) spec->start.low = 0.125;
    if (strcmp(spec->name, "mel_bands") != 0) return;
    spec->start.kind = START_MADE;
    spec->start.make = make_bands;
    spec->start.high = (double)problem_size(problem, "bins");
}

/* A real FFT is counted as 2.5 n log2 n operations. A long hop skips some samples. */
static work count_work(const problem *problem) {
    const double nfft = (double)problem_integer(problem, "nfft");
    const double frames = (double)problem_size(problem, "batch * frames");
    const double samples = (double)problem_size(problem, "batch * min(length, (frames * win))");
    const double skipped =
        writes_signal(problem) ? 0 : (double)problem_size(problem, "batch * length") - samples;
    const double bytes =
        op_traffic(problem) -
        sizeof(float) * (skipped + (double)problem_size(problem, "win + (mels * (bins + 2))"));
    return (work){frames * 2.5 * nfft * log2(nfft), bytes, UNIT_F32};
}

/* A bin's typical power or magnitude. */
static double typical_level(const problem *problem) {
    const double power =
        (double)problem_integer(problem, "win") * pow(problem_field(problem, "scale")->real, 2) / 2;
    return takes_magnitudes(problem) ? sqrt(power) : power;
}

/* The scale keeps sums within f16. The clamp is high enough to be met, and to keep the logarithm
 * away from values that are all rounding error. */
static void vary_reals(problem *problem, data_pass pass) {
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

static double overlapping_frames(const problem *problem) {
    return (double)problem_size(problem, "min(frames, ceil_div(win, hop))");
}

/* A sample is allowed a share of the typical size of those in a frame, whose bins are at most
 * about 2 in size. An inverse magnifies that by up to the reciprocal of the least weight, and a
 * gradient adds up the overlaps. */
static tolerance error_of_signal(const problem *problem, double bound) {
    const double nfft = (double)problem_integer(problem, "nfft"),
                 scale = fabs(problem_field(problem, "scale")->real);
    const double overlaps = sqrt(overlapping_frames(problem));
    const double gain = problem_integer(problem, "direction") == TUNE_INVERSE
                            ? 1 / (LEAST_WEIGHT * scale * nfft)
                            : scale * overlaps;
    return (tolerance){.relative = bound + 0x1p-22 * overlaps,
                       .absolute = 4 * bound * gain * sqrt(nfft)};
}

/* An FFT spreads its error evenly over a frame's bins, so a frame is judged by its norm. A mel band
 * may hold a single faint bin, so it is allowed a share of the typical level instead. */
static tolerance allowed_error(const problem *problem, const buffer_spec *out, data_pass pass) {
    (void)pass;
    const int64_t output = problem_integer(problem, "output");
    const bool narrow = out->type == TUNE_F16;
    const double rounding = narrow ? types[TUNE_F16].roundoff : 0, subnormal = narrow ? 0x1p-25 : 0;
    const double bound = has_small_factors(problem_integer(problem, "nfft")) ? 1e-6 : 3e-6;
    if (writes_signal(problem)) return error_of_signal(problem, bound);
    const double of_envelope = problem_integer(problem, "direction") == TUNE_INVERSE_GRAD
                                   ? 0x1p-23 * sqrt(overlapping_frames(problem))
                                   : 0;
    if (output == TUNE_LOG_MEL) {
        /* The lower the clamp, the fainter the bins whose error the logarithm magnifies. */
        const double depth = fmax(1, typical_level(problem) / CLAMP_BELOW_TYPICAL /
                                         fmax(problem_field(problem, "clamp")->real, 1e-30));
        const double per_nat = fmax(1, 1 / fabs(log(problem_field(problem, "log_base")->real)));
        return (tolerance){.relative = rounding + 1e-6,
                           .absolute = 100 * bound * per_nat *
                                       (takes_magnitudes(problem) ? depth : sqrt(depth))};
    }
    if (output == TUNE_MEL)
        return (tolerance){.relative = rounding + 20 * bound,
                           .absolute = 4 * bound * typical_level(problem) + subnormal};
    return (tolerance){.relative = rounding + of_envelope + bound * (output == TUNE_POWER ? 2 : 1),
                       .absolute = subnormal,
                       .frame = {problem_size(problem, "row"), output == TUNE_COMPLEX ? 2 : 1,
                                 problem_integer(problem, "layout") == TUNE_FRAME_MAJOR
                                     ? 1
                                     : problem_size(problem, "frames")}};
}

const op stft_op = {.operation = &stft_operation,
                    .work = count_work,
                    .tolerance = allowed_error,
                    .choose_data = choose_data,
                    .vary_reals = vary_reals,
                    .vendor = &stft_vendor,
                    .separable = {"batch"}};
