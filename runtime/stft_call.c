/* tune_stft, and its helpers for sizing the output and packing a mel bank. */
#include "runtime/library.h"
#include "runtime/stft_problem.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* All that selects a kernel or its window. It has no padding, because requests are compared as
 * bytes. */
typedef struct request {
    int64_t batch, length, nfft, win, hop, mels;
    uint8_t center, onesided, pad_mode, layout, output, out_dtype, mel_of, window;
} request;

static bool read_request(const tune_stft_args *args, request *made, error *error) {
    if (!check_struct(args, sizeof *args, "tune_stft_args", error)) return false;
    if ((unsigned)args->pad_mode > TUNE_ZEROS || (unsigned)args->layout > TUNE_FREQUENCY_MAJOR ||
        (unsigned)args->output > TUNE_LOG_MEL || (unsigned)args->out_dtype > TUNE_F16 ||
        (unsigned)args->window > TUNE_CUSTOM_WINDOW ||
        (args->mel_of != TUNE_POWER && args->mel_of != TUNE_MAGNITUDE))
        return refuse(error, "pad_mode, layout, output, out_dtype, mel_of or window has a value "
                             "that it cannot take");
    if ((args->window == TUNE_CUSTOM_WINDOW) != (args->custom_window != NULL))
        return refuse(error, "custom_window and window = TUNE_CUSTOM_WINDOW go together");
    *made = (request){args->batch,
                      args->length,
                      args->nfft,
                      args->win ? args->win : args->nfft,
                      args->hop,
                      args->mels,
                      args->center != 0,
                      args->onesided != 0,
                      (uint8_t)args->pad_mode,
                      (uint8_t)args->layout,
                      (uint8_t)args->output,
                      (uint8_t)args->out_dtype,
                      (uint8_t)args->mel_of,
                      (uint8_t)args->window};
    return true;
}

static void describe(const void *bytes, char text[PROBLEM_TEXT_SIZE]) {
    const request *r = bytes;
    snprintf(
        text, PROBLEM_TEXT_SIZE,
        "stft batch=%" PRId64 " length=%" PRId64 " nfft=%" PRId64 " win=%" PRId64 " hop=%" PRId64
        " mels=%" PRId64
        " center=%d onesided=%d pad_mode=%s layout=%s output=%s out_dtype=%s mel_of=%s window=%s",
        r->batch, r->length, r->nfft, r->win, r->hop, r->mels, r->center, r->onesided,
        stft_pad_modes[r->pad_mode], stft_layouts[r->layout], stft_outputs[r->output],
        r->out_dtype == TUNE_F16 ? "f16" : "f32", stft_outputs[r->mel_of], stft_windows[r->window]);
}

static bool stft(tune_db *db, const tune_stft_args *args, tune_stream stream, error *error) {
    request request;
    if (!db) return refuse(error, "tune_stft was given NULL");
    if (!read_request(args, &request, error)) return false;
    if (!(args->log_base > 0) || args->log_base == 1)
        return refuse(error, "log_base must be positive, and not 1");
    if (args->batch == 0) return library_answer_nothing(&args->workspace), true;
    tune_argument arguments[8] = {tune_buffer("signal", args->signal),
                                  tune_buffer("out", args->out), tune_real("scale", args->scale),
                                  tune_real("log_base", args->log_base),
                                  tune_real("clamp", args->clamp)};
    size_t count = 5;
    if (args->custom_window) arguments[count++] = tune_buffer("window", args->custom_window);
    if (args->mels) {
        arguments[count++] = tune_buffer("mel_bands", args->mel_bands);
        arguments[count++] = tune_buffer("mel_weights", args->mel_weights);
    }
    const typed_call call = {describe,  &request, sizeof request,
                             arguments, count,    &args->workspace};
    return library_call(db, &call, stream, error);
}

tune_status tune_stft(tune_db *db, const tune_stft_args *args, tune_stream stream) {
    error *error = error_of_thread();
    return stft(db, args, stream, error) ? TUNE_OK : error->status;
}

tune_status tune_stft_shape(const tune_stft_args *args, int64_t *frames, int64_t *row) {
    error *error = error_of_thread();
    request request;
    problem problem;
    char text[PROBLEM_TEXT_SIZE];
    if (!read_request(args, &request, error)) return error->status;
    request.batch = 1;
    describe(&request, text);
    if (!problem_parse(&problem, text, error)) return error->status;
    if (frames) *frames = stft_frames(&problem);
    if (row) *row = stft_row(&problem);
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
