/* The translators of STFTs, their inverses and their gradients. */
#include "runtime/torch/translation.h"

#include <math.h>
#include <string.h>

/* A spectrum's last two dimensions are its frames and its bins, whichever lie together. */
typedef struct framing {
    const operand *x, *window;
    int64_t nfft, hop, win;
    bool center, normalized, onesided;
    tune_direction direction;
    int64_t length, frames; /* whichever x does not give; a forward transform needs neither */
    const operand *mask;    /* may be NULL */
    bool gives_bin_major;   /* whether a spectrum that it gives lies bin by bin */
} framing;

static operand turned(operand x) {
    const operand before = x;
    for (int i = 1; i <= 2 && x.rank >= 2; i++) {
        x.shape[x.rank - i] = before.shape[x.rank - 3 + i];
        x.strides[x.rank - i] = before.strides[x.rank - 3 + i];
    }
    return x;
}

static bool pass_spectrum(translation *t, const operand *x, const operand *mask) {
    if (x->dtype != TUNE_C64) return decline(t, UNUSUAL_TYPES);
    const bool by_frame = is_packed(x);
    const operand stored = by_frame ? *x : turned(*x);
    pass_integer(t, "layout", by_frame ? TUNE_FRAME_MAJOR : TUNE_FREQUENCY_MAJOR);
    if (!pass_packed(t, "spectrum", &stored, TUNE_C64, x->rank, stored.shape)) return false;
    if (!mask || !is_given(mask)) return true;
    const operand factors = by_frame ? *mask : turned(*mask);
    pass_integer(t, "mask", mask->dtype == TUNE_C64 ? TUNE_COMPLEX_MASK : TUNE_REAL_MASK);
    return pass_packed(t, "mask", &factors, mask->dtype == TUNE_C64 ? TUNE_C64 : TUNE_F32, x->rank,
                       stored.shape);
}

static bool pass_samples(translation *t, const operand *x) {
    return pass_packed(t, "signal", x, TUNE_F32, x->rank, x->shape);
}

static int64_t usual_frames(const framing *framing, int64_t length) {
    return 1 + (length + framing->center * (framing->nfft / 2 * 2) - framing->nfft) / framing->hop;
}

static bool are_plausible(const framing *framing) {
    const int64_t sizes[] = {framing->nfft - 1, framing->hop - 1, framing->length, framing->frames};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i] < 0 || sizes[i] > INT32_MAX) return false;
    return true;
}

/* A spectrum that it gives is of this type. */
static bool translate_framing(translation *t, const framing *framing, tune_dtype dtype) {
    const operand *x = framing->x, *window = framing->window;
    const bool goes_back =
        framing->direction == TUNE_INVERSE || framing->direction == TUNE_INPUT_GRAD;
    const int batches = x->rank - 1 - goes_back;
    if (x->kind != TUNE_OPERAND_TENSOR || batches < 0 || batches > 1 || !are_plausible(framing))
        return decline(t, UNUSUAL_ARGUMENTS);
    if (!(goes_back ? pass_spectrum(t, x, framing->mask) : pass_samples(t, x))) return false;
    if (is_given(window) && window->alignment < 8) return decline(t, UNUSUAL_STRIDES);
    const int64_t batch = batches ? x->shape[0] : 1,
                  length = goes_back ? framing->length : x->shape[batches],
                  frames = goes_back ? x->shape[batches] : framing->frames;
    pass_integer(t, "direction", framing->direction);
    pass_integer(t, "batch", batch);
    pass_integer(t, "length", length);
    pass_integer(t, "extra_frames",
                 framing->direction ? frames - usual_frames(framing, length) : 0);
    pass_integer(t, "nfft", framing->nfft);
    pass_integer(t, "hop", framing->hop);
    pass_integer(t, "win", framing->win);
    pass_integer(t, "center", framing->center);
    pass_integer(t, "onesided", framing->onesided);
    pass_integer(t, "window", is_given(window) ? TUNE_CUSTOM_WINDOW : TUNE_RECTANGULAR);
    pass_real(t, "scale", framing->normalized ? 1 / sqrt((double)framing->nfft) : 1);
    pass_result(t, "out");
    if (framing->gives_bin_major) pass_integer(t, "layout", TUNE_FREQUENCY_MAJOR);
    if (!pass_packed(t, "window", window, TUNE_F32, 1, &framing->win) || !pose(t, &stft_operation))
        return false;
    const int64_t lines = goes_back ? length : problem_size(&t->problem, "frames"),
                  bins = problem_size(&t->problem, "row");
    const int64_t shape[] = {batch, framing->gives_bin_major ? bins : lines,
                             framing->gives_bin_major ? lines : bins};
    if (goes_back && x->shape[x->rank - 1] != bins) return decline(t, UNUSUAL_ARGUMENTS);
    if (framing->direction == TUNE_INVERSE && is_given(window)) t->route.stamped = window->number;
    give_result(t, goes_back ? TUNE_F32 : dtype, batches + 2 - goes_back, shape + 1 - batches);
    return true;
}

static bool pass_mel_bank(translation *t, const operand *in, int64_t nfft) {
    const operand *filters = &in[2], *power = &in[12], *log_base = &in[13];
    if (!is_tensor(filters, 2) || (power->integer != 1 && power->integer != 2))
        return decline(t, UNUSUAL_ARGUMENTS);
    const int64_t mels = filters->shape[0];
    pass_integer(t, "mels", mels);
    pass_integer(t, "mel_of", power->integer == 1 ? TUNE_MAGNITUDE : TUNE_POWER);
    pass_integer(t, "output", is_given(log_base) ? TUNE_LOG_MEL : TUNE_MEL);
    return (!is_given(log_base) ||
            (pass_scalar(t, "log_base", log_base) && pass_scalar(t, "clamp", &in[14]))) &&
           pass_packed(t, "mel_bands", &in[3], TUNE_I32, 2, (int64_t[]){mels, 2}) &&
           pass_packed(t, "mel_weights", &in[4], TUNE_F32, 2, (int64_t[]){nfft / 2 + 1, mels});
}

/* The arguments are those of `spectrogram` in the Python package's _plain.py. */
bool translate_spectrogram(translation *t) {
    const operand *in = t->operands;
    const framing framing = {&in[0],
                             &in[1],
                             in[5].integer,
                             in[6].integer,
                             in[7].integer,
                             in[8].integer,
                             .normalized = in[10].integer,
                             .onesided = in[11].integer};
    const bool has_bank = is_given(&in[2]), aligns_to_window = in[15].integer;
    if (aligns_to_window && (framing.win != framing.nfft || framing.center))
        return decline(t, UNUSUAL_ARGUMENTS);
    pass_integer(t, "pad_mode", in[9].integer);
    return (!has_bank || pass_mel_bank(t, in, framing.nfft)) &&
           translate_framing(t, &framing, has_bank ? TUNE_F32 : TUNE_C64);
}

/* And these are those of `transform`. */
bool translate_transform(translation *t) {
    const operand *in = t->operands;
    const framing framing = {&in[0],         &in[1],         in[4].integer,
                             in[5].integer,  in[6].integer,  in[7].integer,
                             in[9].integer,  in[10].integer, (tune_direction)in[3].integer,
                             in[11].integer, in[12].integer, &in[2],
                             false};
    if (in[13].integer) return decline(t, UNUSUAL_TYPES);
    pass_integer(t, "pad_mode", in[8].integer);
    return translate_framing(t, &framing, TUNE_C64);
}

/* ---- PyTorch's operators ---- */

/* Both start with x, n_fft, hop_length, win_length and window. */
static framing aten_framing(translation *t) {
    operand *in = t->operands, *window = &in[4];
    if (is_given(window) && (!is_packed(window) || window->alignment < 8)) use_copy(t, window);
    return (framing){.x = &in[0],
                     .window = window,
                     .nfft = in[1].integer,
                     .hop = is_given(&in[2]) ? in[2].integer : in[1].integer / 4,
                     .win = is_given(&in[3]) ? in[3].integer : in[1].integer};
}

/* PyTorch indexes a spectrum by bin and then by frame, though it lies in memory as ours does. */
static void turn_result(translation *t) {
    int64_t *shape = t->route.shape + t->route.rank - 2,
            *strides = t->route.strides + t->route.rank - 2;
    const int64_t frames = shape[0], bins = shape[1];
    shape[0] = strides[1] = bins;
    shape[1] = frames;
    strides[0] = 1;
}

/* Replaces the call that has been translated with its gradient. That reads a tensor like the
 * result, which its caller lays out as the result is. */
static bool translate_backward(translation *t, framing framing, tune_direction direction) {
    operand gradient = {.kind = TUNE_OPERAND_TENSOR,
                        .dtype = t->route.dtype,
                        .alignment = FULL_ALIGNMENT,
                        .rank = t->route.rank};
    memcpy(gradient.shape, t->route.shape, sizeof gradient.shape);
    memcpy(gradient.strides, t->route.strides, sizeof gradient.strides);
    framing.x = &gradient;
    framing.direction = direction;
    framing.length = problem_integer(&t->problem, "length");
    framing.frames = problem_size(&t->problem, "frames");
    t->count = 0;
    t->route.copies &= ~1U;
    t->route.stamped = -1;
    return translate_framing(t, &framing, TUNE_C64);
}

/* Then come normalized, onesided, return_complex and align_to_window. torch.stft has padded the
 * signal by now. */
bool translate_aten_stft(translation *t) {
    operand *in = t->operands;
    if (!in[7].integer || is_given(&in[8])) return decline(t, UNUSUAL_ARGUMENTS);
    if (!is_packed(&in[0])) use_copy(t, &in[0]);
    framing framing = aten_framing(t);
    framing.normalized = in[5].integer;
    framing.onesided = !is_given(&in[6]) || in[6].integer;
    if (!translate_framing(t, &framing, TUNE_C64)) return false;
    if (t->flags & TUNE_FLAG_BACKWARD) return translate_backward(t, framing, TUNE_INPUT_GRAD);
    turn_result(t);
    return true;
}

/* Then come center, normalized, onesided, length and return_complex. */
bool translate_aten_istft(translation *t) {
    operand *in = t->operands;
    if (in[9].integer) return decline(t, UNUSUAL_TYPES);
    if (!is_tensor(&in[0], 2) && !is_tensor(&in[0], 3)) return decline(t, UNUSUAL_ARGUMENTS);
    operand spectrum = turned(in[0]);
    if (!is_packed(&spectrum) && !is_packed(&in[0])) use_copy(t, &in[0]);
    spectrum = turned(in[0]);
    framing framing = aten_framing(t);
    framing.x = &spectrum;
    framing.direction = TUNE_INVERSE;
    framing.center = in[5].integer;
    framing.normalized = in[6].integer;
    framing.onesided =
        is_given(&in[7]) ? in[7].integer : spectrum.shape[spectrum.rank - 1] != framing.nfft;
    framing.frames = spectrum.shape[spectrum.rank - 2];
    if (!are_plausible(&framing)) return decline(t, UNUSUAL_ARGUMENTS);
    framing.length = is_given(&in[8]) ? in[8].integer
                                      : framing.nfft + framing.hop * (framing.frames - 1) -
                                            framing.center * (framing.nfft / 2 * 2);
    if (!translate_framing(t, &framing, TUNE_C64)) return false;
    if (!(t->flags & TUNE_FLAG_BACKWARD)) return true;
    framing.gives_bin_major = true; /* as PyTorch's gradient does */
    return translate_backward(t, framing, TUNE_INVERSE_GRAD);
}
