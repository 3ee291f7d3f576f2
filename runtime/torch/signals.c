/* The translators of STFTs. */
#include "runtime/torch/translation.h"

#include <math.h>

typedef struct framing {
    const operand *x, *window;
    int64_t nfft, hop, win;
    bool center, normalized, onesided;
} framing;

/* The result is frame-major. */
static bool translate_framing(translation *t, const framing *framing, tune_dtype dtype) {
    const operand *x = framing->x, *window = framing->window;
    if (!is_tensor(x, 1) && !is_tensor(x, 2)) return decline(t, UNUSUAL_ARGUMENTS);
    if (x->dtype != TUNE_F32) return decline(t, UNUSUAL_TYPES);
    if (!is_packed(x) || (is_given(window) && window->alignment < 8))
        return decline(t, UNUSUAL_STRIDES);
    if (framing->nfft < 1) return decline(t, UNUSUAL_ARGUMENTS);
    const int64_t batch = x->rank == 2 ? x->shape[0] : 1;
    pass_integer(t, "batch", batch);
    pass_integer(t, "length", x->shape[x->rank - 1]);
    pass_integer(t, "nfft", framing->nfft);
    pass_integer(t, "hop", framing->hop);
    pass_integer(t, "win", framing->win);
    pass_integer(t, "center", framing->center);
    pass_integer(t, "onesided", framing->onesided);
    pass_integer(t, "window", is_given(window) ? TUNE_CUSTOM_WINDOW : TUNE_RECTANGULAR);
    pass_real(t, "scale", framing->normalized ? 1 / sqrt((double)framing->nfft) : 1);
    pass_tensor(t, "signal", x);
    pass_result(t, "out");
    if (!pass_packed(t, "window", window, TUNE_F32, 1, &framing->win) || !pose(t, &stft_operation))
        return false;
    const int64_t shape[] = {batch, problem_size(&t->problem, "frames"),
                             problem_size(&t->problem, "row")};
    give_result(t, dtype, x->rank + 1, shape + 2 - x->rank);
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
    const framing framing = {&in[0],        &in[1],        in[5].integer,  in[6].integer,
                             in[7].integer, in[8].integer, in[10].integer, in[11].integer};
    const bool has_bank = is_given(&in[2]), aligns_to_window = in[15].integer;
    if (aligns_to_window && (framing.win != framing.nfft || framing.center))
        return decline(t, UNUSUAL_ARGUMENTS);
    pass_integer(t, "pad_mode", in[9].integer);
    return (!has_bank || pass_mel_bank(t, in, framing.nfft)) &&
           translate_framing(t, &framing, has_bank ? TUNE_F32 : TUNE_C64);
}

/* The arguments are x, n_fft, hop_length, win_length, window, normalized, onesided, return_complex
 * and align_to_window. torch.stft has padded the signal by now. Its result is indexed by bin and
 * then by frame, but lies in memory as ours does. */
bool translate_aten_stft(translation *t) {
    operand *in = t->operands, *x = &in[0], *window = &in[4];
    const int64_t nfft = in[1].integer;
    if (!in[7].integer || is_given(&in[8])) return decline(t, UNUSUAL_ARGUMENTS);
    if (!is_packed(x)) use_copy(t, x);
    if (is_given(window) && (!is_packed(window) || window->alignment < 8)) use_copy(t, window);
    const framing framing = {.x = x,
                             .window = window,
                             .nfft = nfft,
                             .hop = is_given(&in[2]) ? in[2].integer : nfft / 4,
                             .win = is_given(&in[3]) ? in[3].integer : nfft,
                             .normalized = in[5].integer,
                             .onesided = !is_given(&in[6]) || in[6].integer};
    if (!translate_framing(t, &framing, TUNE_C64)) return false;
    int64_t *shape = t->route.shape + x->rank - 1, *strides = t->route.strides + x->rank - 1;
    const int64_t frames = shape[0], bins = shape[1];
    shape[0] = strides[1] = bins;
    shape[1] = frames;
    strides[0] = 1;
    return true;
}
