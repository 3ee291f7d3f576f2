/* tune_conv1d: works out the problem that a call poses, and launches its kernel. */
#include "runtime/conv1d_problem.h"
#include "runtime/library.h"

#include <inttypes.h>
#include <stdio.h>

/* All that selects a kernel. It has no padding, because requests are compared as bytes. */
typedef struct request {
    int64_t batch, cin, cout, length, taps, stride, dilation, groups, pad_left, pad_right;
    uint8_t dtype, layout, flip, bias, activation, alignment, unused[2];
} request;

static bool read_request(const tune_conv1d_args *args, request *made, error *error) {
    if (!check_struct(args, sizeof *args, "tune_conv1d_args", error)) return false;
    if ((unsigned)args->dtype > TUNE_TF32 || (unsigned)args->layout > TUNE_NLC ||
        (unsigned)args->activation > TUNE_SILU)
        return refuse(error, "dtype, layout or activation has a value that it cannot take");
    *made = (request){args->batch,
                      args->cin,
                      args->cout,
                      args->length,
                      args->taps,
                      args->stride,
                      args->dilation,
                      args->groups,
                      args->pad_left,
                      args->pad_right,
                      (uint8_t)args->dtype,
                      (uint8_t)args->layout,
                      args->flip != 0,
                      args->bias != NULL,
                      (uint8_t)args->activation,
                      (uint8_t)alignment_of((uintptr_t)args->x | (uintptr_t)args->y),
                      {0}};
    return made->alignment >= dtype_bytes(args->dtype) ||
           refuse(error, "x or y is not aligned to its elements");
}

static void describe(const void *bytes, char text[PROBLEM_TEXT_SIZE]) {
    const request *r = bytes;
    snprintf(text, PROBLEM_TEXT_SIZE,
             "conv1d batch=%" PRId64 " cin=%" PRId64 " cout=%" PRId64 " length=%" PRId64
             " taps=%" PRId64 " stride=%" PRId64 " dilation=%" PRId64 " groups=%" PRId64
             " pad_left=%" PRId64 " pad_right=%" PRId64
             " dtype=%s layout=%s flip=%d bias=%d activation=%s align=%d",
             r->batch, r->cin, r->cout, r->length, r->taps, r->stride, r->dilation, r->groups,
             r->pad_left, r->pad_right, dtype_names[r->dtype], conv1d_layouts[r->layout], r->flip,
             r->bias, activation_names[r->activation], r->alignment);
}

static bool conv1d(tune_db *db, const tune_conv1d_args *args, tune_stream stream, error *error) {
    request request;
    if (!db) return refuse(error, "tune_conv1d was given NULL");
    if (!read_request(args, &request, error)) return false;
    if (args->batch == 0) return library_answer_nothing(&args->workspace), true;
    const tune_argument arguments[] = {tune_buffer("x", args->x), tune_buffer("w", args->w),
                                       tune_buffer("y", args->y), tune_buffer("bias", args->bias)};
    const typed_call call = {describe,  &request,         sizeof request,
                             arguments, 3 + request.bias, &args->workspace};
    return library_call(db, &call, stream, error);
}

tune_status tune_conv1d(tune_db *db, const tune_conv1d_args *args, tune_stream stream) {
    error *error = error_of_thread();
    return conv1d(db, args, stream, error) ? TUNE_OK : error->status;
}

tune_status tune_conv1d_shape(const tune_conv1d_args *args, int64_t *outputs) {
    error *error = error_of_thread();
    request request;
    problem problem;
    char text[PROBLEM_TEXT_SIZE];
    if (!read_request(args, &request, error)) return error->status;
    request.batch = 1;
    describe(&request, text);
    if (!problem_parse(&problem, text, error)) return error->status;
    if (outputs) *outputs = conv1d_outputs(&problem);
    return TUNE_OK;
}
