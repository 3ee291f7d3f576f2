#include "tuner/ops/conv1d.h"

#include "tuner/vendor/epilogue.h"

#include <math.h>

static buffer_spec signal_spec(const char *name, const convolution *c, int64_t channels,
                               int64_t length, int alignment) {
    buffer_spec spec =
        vector_spec(name, (element_type)c->type, c->channels_last ? channels : length, -1, 1);
    spec.rows = c->channels_last ? length : channels;
    spec.more_planes = c->batch - 1;
    spec.plane_stride = channels * length;
    spec.alignment = alignment;
    return spec;
}

static int buffers(const problem *problem, buffer_spec specs[MAX_BUFFERS]) {
    const convolution c = convolution_of(problem, false);
    const int alignment = (int)problem_integer(problem, "align");
    specs[CONV1D_X] = signal_spec("x", &c, c.cin, c.length, alignment);
    specs[CONV1D_W] =
        vector_spec("w", (element_type)c.type, c.cout * (c.cin / c.groups) * c.taps, -1, 1);
    specs[CONV1D_Y] = signal_spec("y", &c, c.cout, c.outputs, alignment);
    specs[CONV1D_BIAS] = vector_spec("bias", (element_type)c.type, c.cout, -1, 1);
    specs[CONV1D_Y].role = ROLE_OUT;
    specs[CONV1D_Y].start.kind = START_POISON;
    return CONV1D_BIAS + (int)problem_integer(problem, "bias");
}

static double terms_of(const convolution *c) {
    return (double)c->cin / (double)c->groups * (double)c->taps;
}

/* The floor of a filter is that of direct sums, which an FFT can pass. A group with one output
 * channel gains nothing from tensor cores. */
static work count_work(const problem *problem) {
    const convolution c = convolution_of(problem, false);
    buffer_spec specs[MAX_BUFFERS];
    const int count = buffers(problem, specs);
    return (work){
        2 * (double)buffer_count(&specs[CONV1D_Y]) * terms_of(&c), buffers_traffic(specs, count),
        c.cout == c.groups ? UNIT_F32 : unit_of((tune_dtype)problem_integer(problem, "dtype"))};
}

/* A method that goes through an FFT or Winograd's transform is exact on no data, but its error is
 * far below one term. Our families use one only for filters. */
static tolerance allowed_error(const problem *problem, data_pass pass) {
    const convolution c = convolution_of(problem, false);
    const sum_of_products sum = {.dtype = (tune_dtype)problem_integer(problem, "dtype"),
                                 .out_type = (element_type)c.type,
                                 .activation =
                                     (tune_activation)problem_integer(problem, "activation"),
                                 .terms = terms_of(&c),
                                 .factor = 1,
                                 .added = (double)problem_integer(problem, "bias")};
    tolerance allowed = tolerance_of_sum(&sum, pass);
    if (pass == PASS_VENDOR || (pass == PASS_SIGNS && c.cin == c.groups))
        allowed.absolute += 1e-5 * sqrt(sum.terms);
    return allowed;
}

const op conv1d_op = {
    .operation = &conv1d_operation,
    .default_space = "builtin:spaces/conv1d.lua",
    .kernels = "builtin:templates/vendor/conv1d.cu",
    .buffers = buffers,
    .work = count_work,
    .tolerance = allowed_error,
    .load = conv1d_load,
    .attach = convolution_attach,
    .reference = conv1d_reference,
    .take_note = conv1d_take_note,
    .baseline_open = conv1d_open,
    .baseline_run = conv1d_run,
    .baseline_name = conv1d_name,
    .baseline_engine = conv1d_engine,
    .baseline_close = conv1d_close,
};
