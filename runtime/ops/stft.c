/* The STFT's descriptor, tune_stft, and the packing of a mel bank. */
#include "runtime/call.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef tune_stft_args typed_args;

/* Kernels hold a position in a signal, and a frame's number in the batch, in 32 bits. */
#define LARGEST_SIZE 2000000000
#define LARGEST_NFFT 16384

static const word_choice windows[] = {{"hann", TUNE_HANN},
                                      {"hamming", TUNE_HAMMING},
                                      {"blackman", TUNE_BLACKMAN},
                                      {"rectangular", TUNE_RECTANGULAR},
                                      {"custom", TUNE_CUSTOM_WINDOW},
                                      {0}};
static const word_choice pad_modes[] = {{"reflect", TUNE_REFLECT}, {"zeros", TUNE_ZEROS}, {0}};
static const word_choice layouts[] = {
    {"frame_major", TUNE_FRAME_MAJOR}, {"frequency_major", TUNE_FREQUENCY_MAJOR}, {0}};
static const word_choice outputs[] = {{"complex", TUNE_COMPLEX}, {"magnitude", TUNE_MAGNITUDE},
                                      {"power", TUNE_POWER},     {"mel", TUNE_MEL},
                                      {"log_mel", TUNE_LOG_MEL}, {0}};
static const word_choice out_dtypes[] = {{"f32", TUNE_F32}, {"f16", TUNE_F16}, {0}};
static const word_choice levels[] = {{"power", TUNE_POWER}, {"magnitude", TUNE_MAGNITUDE}, {0}};
static const word_choice directions[] = {{"forward", TUNE_FORWARD},
                                         {"inverse", TUNE_INVERSE},
                                         {"input_grad", TUNE_INPUT_GRAD},
                                         {"inverse_grad", TUNE_INVERSE_GRAD},
                                         {0}};
static const word_choice masks[] = {
    {"none", TUNE_NO_MASK}, {"real", TUNE_REAL_MASK}, {"complex", TUNE_COMPLEX_MASK}, {0}};

#define EXTENT(name, help, fallback)                                                               \
    SIZE_FIELD(#name, help, fallback, 1, LARGEST_SIZE), MEMBER(name)

static const field_spec fields[] = {
    {EXTENT(batch, "signals, one after another", "1"), .span = SPAN_FOLDED, .may_be_empty = true,
     .headings = "batch_size"},
    {EXTENT(length, "samples in each", "2097152"), .main = true, .span = SPAN_BANDED},
    {SIZE_FIELD("nfft", "samples in a frame", "1024", 16, LARGEST_NFFT), MEMBER(nfft),
     .main = true},
    {EXTENT(win, "samples in the window (nfft)", NULL), .headings = "win_length"},
    {EXTENT(hop, "samples between frames (nfft / 4)", NULL), .headings = "hop_length"},
    {SWITCH_FIELD("center", "1 pads each end by nfft / 2", "1"), MEMBER(center), .main = true},
    {WORD_FIELD("pad_mode", "what it pads with", "reflect", pad_modes), MEMBER(pad_mode)},
    {SWITCH_FIELD("onesided", "1 keeps nfft / 2 + 1 bins", "1"), MEMBER(onesided)},
    {WORD_FIELD("layout", "of the spectrum", "frame_major", layouts), MEMBER(layout)},
    {WORD_FIELD("output", "what is written", "complex", outputs), MEMBER(output)},
    {WORD_FIELD("out_dtype", "the spectrum's type", "f32", out_dtypes), MEMBER(out_dtype)},
    {SIZE_FIELD("mels", "filters, for mel and log_mel", NULL, 0, 4096), MEMBER(mels),
     .headings = "n_mels"},
    {WORD_FIELD("mel_of", "what the filters weigh", "power", levels), MEMBER(mel_of)},
    {ANY_FIELD("window", "one winner serves them all", FIELD_ARGUMENT, FIELD_WORD, "hann"),
     .choices = windows, MEMBER(window)},
    {REAL_FIELD("scale", "factor on the complex bins", "1"), MEMBER(scale)},
    {REAL_FIELD("log_base", "for log_mel", "10"), MEMBER(log_base)},
    {REAL_FIELD("clamp", "the least value whose logarithm is taken", "1e-10"), MEMBER(clamp)},
    {WORD_FIELD("direction", "the transform, its inverse, or the gradient of either", "forward",
                directions),
     MEMBER(direction)},
    {WORD_FIELD("mask", "factors on the spectrum that an inverse reads", "none", masks),
     MEMBER(mask_type)},
    {SIZE_FIELD("extra_frames", "of an inverse's spectrum, beyond those of a forward transform",
                "0", -LARGEST_SIZE, LARGEST_SIZE),
     MEMBER(extra_frames)},
    {0}};

static const derived_size derived[] = {
    {"padding", "center * (nfft / 2)"}, /* at each end */
    {"frames", "(1 + extra_frames) + (((length + (2 * padding)) - nfft) / hop)"},
    {"bins", "(nfft / 2) + 1"},
    {"kept_bins", "nfft - (onesided * (nfft - bins))"},
    {"row", "max(mels, (kept_bins * (1 - mels)))"}, /* of a frame's output: its mels, or its bins */
    {0}};

static const tensor_spec tensors[] = {
    {"signal", TUNE_INPUT, "f32", {"batch", "length"}, MEMBER(signal)},
    {"window", TUNE_INPUT, "f32", {"win"}, .alignment = 8, MEMBER(custom_window)},
    {"out", TUNE_OUTPUT, "out_dtype", {"batch", "frames", "row"}, MEMBER(out)},
    {"mel_bands",
     TUNE_INPUT,
     "i32",
     {"mels", "2"},
     .when = "mels",
     .alignment = 8,
     MEMBER(mel_bands)},
    {"mel_weights", TUNE_INPUT, "f32", {"bins", "mels"}, .when = "mels", MEMBER(mel_weights)},
    {"spectrum", TUNE_INPUT, "out_dtype", {"batch", "frames", "row"}, MEMBER(spectrum)},
    {"mask", TUNE_INPUT, "f32", {"batch", "frames", "row"}, .when = "mask", MEMBER(mask)},
    {0}};

static bool writes_signal(int64_t direction) {
    return direction == TUNE_INVERSE || direction == TUNE_INPUT_GRAD;
}

static bool divides_by_overlaps(const problem *problem) {
    return problem_integer(problem, "direction") >= TUNE_INVERSE;
}

static void refine(const problem *problem, tensor_spec *spec) {
    const bool synthesises = writes_signal(problem_integer(problem, "direction"));
    spec->absent = strcmp(spec->name, synthesises ? "signal" : "spectrum") == 0;
    if (synthesises && spec->role == TUNE_OUTPUT)
        *spec = (tensor_spec){
            spec->name, TUNE_OUTPUT, "f32", {"batch", "length"}, .member = spec->member};
    if (!spec->shape[2]) return;
    spec->transposed = problem_integer(problem, "layout") == TUNE_FREQUENCY_MAJOR;
    if (spec->when) {
        spec->type = problem_integer(problem, "mask") == TUNE_COMPLEX_MASK ? "c64" : "f32";
    } else if (problem_integer(problem, "output") == TUNE_COMPLEX) {
        spec->type = problem_integer(problem, "out_dtype") == TUNE_F16 ? "c32" : "c64";
    }
}

static bool complete_framing(problem *problem, error *error) {
    const int64_t nfft = problem_integer(problem, "nfft"),
                  shortest = problem_field(problem, "length")->low;
    const bool centred = problem_integer(problem, "center"),
               pads = centred && !divides_by_overlaps(problem);
    if (!problem_integer(problem, "win")) problem_put_integer(problem, "win", nfft);
    if (!problem_integer(problem, "hop")) problem_put_integer(problem, "hop", nfft / 4);
    if (problem_integer(problem, "win") > nfft)
        return refuse(error, "the window (win=%" PRId64 ") is longer than nfft=%" PRId64,
                      problem_integer(problem, "win"), nfft);
    if (!centred && shortest < nfft)
        return refuse(
            error, "the signal (length=%" PRId64 ") is shorter than one frame (nfft=%" PRId64 ")",
            shortest, nfft);
    if (pads && problem_integer(problem, "pad_mode") == TUNE_REFLECT && shortest <= nfft / 2)
        return refuse(error,
                      "the signal (length=%" PRId64 ") is too short to reflect %" PRId64
                      " samples at each end; pad_mode=zeros has no such limit",
                      shortest, nfft / 2);
    if (problem_size(problem, "frames * batch") > LARGEST_SIZE)
        return refuse(error, "the batch has more than %d frames", LARGEST_SIZE);
    const int64_t usual = 1 + (shortest + problem_size(problem, "(2 * padding) - nfft")) /
                                  problem_integer(problem, "hop");
    if (usual + problem_integer(problem, "extra_frames") < 1)
        return refuse(error, "extra_frames leaves none of the %" PRId64 " frames", usual);
    return pads || problem_set(problem, "pad_mode", "reflect", error);
}

static bool complete_output(problem *problem, error *error) {
    const field *output = problem_field(problem, "output");
    const bool has_bank = output->low >= TUNE_MEL;
    const double base = problem_field(problem, "log_base")->real;
    if (has_bank && !problem_integer(problem, "mels"))
        return refuse(error, "output=%s needs mels, the number of filters", output->word);
    if (!has_bank &&
        (problem_integer(problem, "mels") || problem_integer(problem, "mel_of") != TUNE_POWER))
        return refuse(error, "mels and mel_of need output=mel or output=log_mel");
    if (has_bank && !problem_integer(problem, "onesided"))
        return refuse(error, "a mel bank needs onesided=1");
    return (base > 0 && base != 1) || refuse(error, "log_base must be positive, and not 1");
}

static bool check_direction(const problem *problem, error *error) {
    const field *direction = problem_field(problem, "direction");
    if (direction->low != TUNE_FORWARD && problem_integer(problem, "output") != TUNE_COMPLEX)
        return refuse(error, "direction=%s needs output=complex", direction->word);
    if (problem_integer(problem, "mask") && direction->low != TUNE_INVERSE)
        return refuse(error, "a mask needs direction=inverse");
    if (!divides_by_overlaps(problem))
        return !problem_integer(problem, "extra_frames") ||
               refuse(error, "extra_frames needs direction=inverse or inverse_grad");
    if (problem_integer(problem, "hop") > problem_integer(problem, "win"))
        return refuse(error,
                      "an inverse needs windows that touch, but hop=%" PRId64
                      " is more than win=%" PRId64,
                      problem_integer(problem, "hop"), problem_integer(problem, "win"));
    if (problem_size(problem, "(frames * hop) + nfft") > LARGEST_SIZE)
        return refuse(error, "the frames span more than %d samples", LARGEST_SIZE);
    return problem_field(problem, "scale")->real != 0 ||
           refuse(error, "an inverse cannot undo scale=0");
}

static bool complete(problem *problem, error *error) {
    return complete_framing(problem, error) && complete_output(problem, error) &&
           check_direction(problem, error);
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

enum { LENGTH, NFFT, HOP, PADDING, EXTRA_FRAMES };

/* An inverse divides each sample by the sum of the squared weights that cover it. Sample
 * hop * q + phase of the windows' span has those of frames q, q - 1 and so on, where they exist.
 * That sum is least at an end of the signal, unless the frames are too few to overlap fully. */
static bool vet_window(const int64_t *sizes, size_t count, const float *window, error *error) {
    const int64_t win = (int64_t)count, nfft = sizes[NFFT], hop = sizes[HOP], pad = sizes[PADDING];
    const int64_t frames = 1 + sizes[EXTRA_FRAMES] + (sizes[LENGTH] + 2 * pad - nfft) / hop,
                  start = (nfft - win) / 2;
    const int64_t covered = nfft + hop * (frames - 1) - pad, first = pad - start,
                  end = first + (sizes[LENGTH] < covered ? sizes[LENGTH] : covered);
    const bool skips_middle = frames * hop >= win && end - first > 2 * hop;
    for (int64_t at = first; at < end;
         at = skips_middle && at + 1 == first + hop ? end - hop : at + 1) {
        const int64_t beyond = at / hop - (frames - 1);
        float sum = 0;
        for (int64_t i = at % hop + (beyond > 0 ? beyond * hop : 0); i >= 0 && i < win && i <= at;
             i += hop)
            sum += window[i] * window[i];
        if (sum < 1e-11F)
            return refuse(error,
                          "the window's overlaps sum to zero at sample %" PRId64
                          ", so it has no inverse",
                          at - first);
    }
    return true;
}

static stock_buffer window_of(const problem *problem) {
    const int kind = (int)problem_integer(problem, "window");
    return (stock_buffer){"window",
                          kind == TUNE_CUSTOM_WINDOW ? -1 : kind,
                          (size_t)problem_integer(problem, "win"),
                          make_window,
                          problem_integer(problem, "direction") == TUNE_INVERSE ? vet_window : NULL,
                          "length",
                          {problem_size(problem, "length"), problem_integer(problem, "nfft"),
                           problem_integer(problem, "hop"), problem_size(problem, "padding"),
                           problem_integer(problem, "extra_frames")}};
}

const operation stft_operation = {
    .name = "stft",
    .summary = "the short-time Fourier transform of real f32 signals, and its inverse",
    .fields = fields,
    .derived = derived,
    .tensors = tensors,
    .complete = complete,
    .refine = refine,
    .stock = window_of};

/* ---- The typed call ---- */

static bool read_args(const tune_stft_args *given, tune_stft_args *args, error *error) {
    if (!ARGS_READ(tune_stft_args, given, args, error)) return false;
    if (!args->win) args->win = args->nfft;
    if (writes_signal(args->direction)) args->signal = NULL;
    if (!writes_signal(args->direction)) args->spectrum = NULL;
    if (!args->mask_type) args->mask = NULL;
    if (!args->mels) args->mel_bands = NULL;
    if (!args->mels) args->mel_weights = NULL;
    return (args->window == TUNE_CUSTOM_WINDOW) == (args->custom_window != NULL) ||
           refuse(error, "custom_window and window = TUNE_CUSTOM_WINDOW go together");
}

tune_status tune_stft(tune_db *db, const tune_stft_args *given, tune_stream stream) {
    error *error = error_of_thread();
    tune_stft_args args;
    if (!read_args(given, &args, error)) return error->status;
    return status_of(call_typed(db, &stft_operation, &args, &args.workspace, stream, error));
}

tune_status tune_stft_shape(const tune_stft_args *given, int64_t *frames, int64_t *row) {
    error *error = error_of_thread();
    tune_stft_args args;
    problem problem;
    if (!read_args(given, &args, error)) return error->status;
    args.batch = 1;
    args.log_base = M_E; /* Any base gives the same shape, even one that a launch would refuse. */
    if (!problem_of_args(&stft_operation, &args, &problem, error)) return error->status;
    if (frames) *frames = problem_size(&problem, "frames");
    if (row) *row = problem_size(&problem, "row");
    return TUNE_OK;
}

tune_status tune_pack_mel_bank(const float *dense, int32_t mels, int32_t bins, int32_t *bands,
                               float *weights) {
    if (!dense || !bands || !weights || dense == weights || mels < 1 || bins < 1) {
        error_set(error_of_thread(), TUNE_BAD_ARGUMENT,
                  "tune_pack_mel_bank needs three separate arrays and positive sizes");
        return TUNE_BAD_ARGUMENT;
    }
    memset(weights, 0, (size_t)mels * (size_t)bins * sizeof *weights);
    for (int64_t mel = 0; mel < mels; mel++) {
        const float *filter = dense + mel * bins;
        int32_t first = 0, end = bins;
        while (end > 0 && filter[end - 1] == 0) end--;
        while (first < end && filter[first] == 0) first++;
        bands[2 * mel] = first;
        bands[2 * mel + 1] = end - first;
        for (int64_t j = 0; j < end - first; j++) weights[j * mels + mel] = filter[first + j];
    }
    return TUNE_OK;
}
