/* The translators of convolutions and of their gradients. */
#include "runtime/torch/translation.h"

/* A gradient reads only the shape of the tensor that it belongs to. */
typedef struct layer {
    const operand *x, *w, *bias, *residual, *slope, *dy; /* the last four may be NULL */
    tune_direction direction;
    bool channels_last, tf32, fft, transposed, has_dbias;
    bool flip;
    int64_t up; /* 0 means 1 */
    int64_t stride, pad_left, pad_right, out_pad, dilation, groups, activation;
} layer;

/* Whether each row lies in one piece, and no two rows or signals are the same. */
static bool has_whole_rows(const operand *x) {
    return (x->strides[2] == 1 || x->shape[2] == 1) &&
           (x->strides[1] >= x->shape[2] || x->shape[1] == 1) &&
           (x->strides[0] > 0 || x->shape[0] == 1);
}

static bool pass_signal(translation *t, const operand *x) {
    if (!has_whole_rows(x)) return decline(t, UNUSUAL_STRIDES);
    if (!is_packed(x)) {
        pass_integer(t, "row_stride", x->shape[1] > 1 ? x->strides[1] : 0);
        pass_integer(t, "batch_stride", x->shape[0] > 1 ? x->strides[0] : 0);
    }
    pass_tensor(t, "x", x);
    return true;
}

/* Passes the fields, and gives the shape that y has. */
static bool pass_fields(translation *t, const layer *layer, int64_t shape[3]) {
    const operand *x = layer->x, *w = layer->w;
    const int channels = layer->channels_last ? 2 : 1, positions = 3 - channels;
    const int64_t cin = x->shape[channels], groups = layer->groups;
    const bool has_real_taps = x->dtype == TUNE_C64 && w->dtype == TUNE_F32;
    if ((x->dtype > TUNE_BF16 && x->dtype != TUNE_C64) || (w->dtype != x->dtype && !has_real_taps))
        return decline(t, UNUSUAL_TYPES);
    if (groups < 1 || groups > w->shape[0] ||
        (layer->transposed ? w->shape[0] : w->shape[1] * groups) != cin)
        return decline(t, UNUSUAL_ARGUMENTS);
    shape[0] = x->shape[0];
    shape[channels] = layer->transposed ? w->shape[1] * groups : w->shape[0];
    pass_integer(t, "batch", x->shape[0]);
    pass_integer(t, "cin", cin);
    pass_integer(t, "length", x->shape[positions]);
    pass_integer(t, "cout", shape[channels]);
    pass_integer(t, "taps", w->shape[2]);
    pass_integer(t, "stride", layer->stride);
    pass_integer(t, "pad_left", layer->pad_left);
    pass_integer(t, "pad_right", layer->pad_right);
    pass_integer(t, "dilation", layer->dilation);
    pass_integer(t, "groups", groups);
    pass_integer(t, "dtype", x->dtype == TUNE_F32 && layer->tf32 ? TUNE_TF32 : x->dtype);
    pass_integer(t, "layout", layer->channels_last ? TUNE_NLC : TUNE_NCL);
    pass_integer(t, "activation", layer->activation);
    pass_integer(t, "fft", layer->fft);
    pass_integer(t, "direction", layer->direction);
    pass_integer(t, "transposed", layer->transposed);
    pass_integer(t, "out_pad", layer->out_pad);
    pass_integer(t, "w_dtype", has_real_taps);
    pass_integer(t, "flip", layer->flip);
    pass_integer(t, "up", layer->up ? layer->up : 1);
    if (!pose(t, &conv1d_operation)) return false;
    shape[positions] = problem_size(&t->problem, "outputs");
    return true;
}

static bool pass_forward(translation *t, const layer *layer, const int64_t *like_y) {
    const operand *x = layer->x, *w = layer->w;
    pass_result(t, "y");
    give_result(t, x->dtype, 3, like_y);
    return pass_signal(t, x) && pass_packed(t, "w", w, w->dtype, 3, w->shape) &&
           pass_packed(t, "bias", layer->bias, x->dtype, 1,
                       &like_y[layer->channels_last ? 2 : 1]) &&
           (!layer->residual || pass_packed(t, "residual", layer->residual, x->dtype, 3, like_y)) &&
           (layer->activation != TUNE_LEAKY_RELU || pass_scalar(t, "slope", layer->slope));
}

static bool pass_bias_gradient(translation *t, const layer *layer, const int64_t *like_y) {
    pass_result(t, "dbias");
    give_result(t, layer->x->dtype, 1, &like_y[1]);
    return pass_packed(t, "dy", layer->dy, layer->x->dtype, 3, like_y);
}

static bool pass_gradient(translation *t, const layer *layer, const int64_t *like_y) {
    const operand *x = layer->x, *w = layer->w;
    const bool of_input = layer->direction == TUNE_INPUT_GRAD;
    if (layer->direction == TUNE_BIAS_GRAD) return pass_bias_gradient(t, layer, like_y);
    pass_result(t, of_input ? "dx" : "dw");
    give_result(t, x->dtype, 3, of_input ? x->shape : w->shape);
    if (layer->has_dbias) pass_second_result(t, "dbias", like_y[layer->channels_last ? 2 : 1]);
    return pass_packed(t, "dy", layer->dy, x->dtype, 3, like_y) &&
           (of_input ? pass_packed(t, "w", w, x->dtype, 3, w->shape) : pass_signal(t, x));
}

/* The problem is posed again once the tensors have said what they add to it. */
static bool translate_layer(translation *t, const layer *layer) {
    int64_t like_y[3];
    return pass_fields(t, layer, like_y) &&
           (layer->dy ? pass_gradient : pass_forward)(t, layer, like_y) &&
           pose(t, &conv1d_operation);
}

/* ---- The package's own operators ---- */

/* From `channels_last` to `groups`, which both have in the same places. */
static layer own_layer(const translation *t) {
    const operand *in = t->operands;
    return (layer){.x = &in[0],
                   .w = &in[1],
                   .channels_last = in[3].integer,
                   .stride = in[4].integer,
                   .pad_left = in[5].integer,
                   .pad_right = in[6].integer,
                   .dilation = in[7].integer,
                   .groups = in[8].integer,
                   .fft = in[10].integer,
                   .transposed = in[11].integer,
                   .out_pad = in[12].integer,
                   .tf32 = t->flags & TUNE_FLAG_TF32_CONVOLUTIONS};
}

/* The arguments are those of `convolution` in the Python package's _plain.py. */
bool translate_convolution(translation *t) {
    const operand *in = t->operands;
    if (!is_tensor(&in[0], 3) || !is_tensor(&in[1], 3)) return decline(t, UNUSUAL_ARGUMENTS);
    layer layer = own_layer(t);
    layer.bias = &in[2];
    layer.activation = in[9].integer;
    layer.slope = &in[13];
    layer.residual = &in[14];
    return translate_layer(t, &layer);
}

/* And these are those of `convolution_gradient`. */
bool translate_convolution_gradient(translation *t) {
    const operand *in = t->operands;
    if (!is_tensor(&in[0], 3) || !is_tensor(&in[1], 3) || !is_tensor(&in[2], 3))
        return decline(t, UNUSUAL_ARGUMENTS);
    layer layer = own_layer(t);
    layer.dy = &in[2];
    layer.direction = in[9].integer ? TUNE_WEIGHT_GRAD : TUNE_INPUT_GRAD;
    return translate_layer(t, &layer);
}

/* And these are those of `resampling`. */
bool translate_resampling(translation *t) {
    static const operand none;
    const operand *in = t->operands;
    if (!is_tensor(&in[0], 3) || !is_tensor(&in[1], 3) || in[2].integer < 1)
        return decline(t, UNUSUAL_ARGUMENTS);
    const layer layer = {.x = &in[0],
                         .w = &in[1],
                         .bias = &none,
                         .fft = true,
                         .flip = true,
                         .up = in[2].integer,
                         .stride = in[3].integer,
                         .pad_left = in[4].integer,
                         .pad_right = in[5].integer,
                         .dilation = 1,
                         .groups = 1};
    return translate_layer(t, &layer);
}

/* ---- PyTorch's operators ---- */

/* As PyTorch guesses it, which gives its result the same order. */
static bool looks_channels_last(const operand *x) {
    const int64_t *size = x->shape, *step = x->strides;
    return step[1] > 0 && step[2] >= step[1] * size[1] && step[0] >= step[2] * size[2] &&
           step[2] * size[2] != step[1];
}

/* `in` has x, w, the bias or its shape, stride, padding, dilation, transposed, output_padding and
 * groups. PyTorch makes x contiguous first. Where a group has one input channel, its kernels work
 * in f32 even if TF32 is allowed. */
static bool translate_aten_layer(translation *t, operand *in, layer layer) {
    operand *x = &in[0], *w = &in[1];
    if (!is_tensor(x, 3) || !is_tensor(w, 3)) return decline(t, "it is not 1-D");
    if (x->dtype == TUNE_C64) return decline(t, UNUSUAL_TYPES);
    if (in[3].rank != 1 || in[4].rank != 1 || in[5].rank != 1 || in[7].rank != 1)
        return decline(t, UNUSUAL_ARGUMENTS);
    if (looks_channels_last(w) || (is_packed(x) && looks_channels_last(x)))
        return decline(t, UNUSUAL_STRIDES);
    const bool reads_x = layer.direction == TUNE_FORWARD || layer.direction == TUNE_WEIGHT_GRAD,
               reads_w = layer.direction == TUNE_FORWARD || layer.direction == TUNE_INPUT_GRAD;
    if (reads_x && !has_whole_rows(x)) use_copy(t, x);
    if (reads_w && !is_packed(w)) use_copy(t, w);
    layer.x = x;
    layer.w = w;
    layer.stride = in[3].shape[0];
    layer.pad_left = layer.pad_right = in[4].shape[0];
    layer.dilation = in[5].shape[0];
    layer.transposed = in[6].integer;
    layer.out_pad = in[7].shape[0];
    layer.groups = in[8].integer;
    layer.fft = t->flags & TUNE_FLAG_ALLOW_FFT;
    layer.tf32 = t->flags & TUNE_FLAG_TF32_CONVOLUTIONS && x->shape[1] > layer.groups &&
                 (reads_x || reads_w);
    return translate_layer(t, &layer);
}

bool translate_aten_convolution(translation *t) {
    return translate_aten_layer(t, t->operands, (layer){.bias = &t->operands[2]});
}

/* The arguments are dy, those of the convolution, and a mask that asks for dx, dw and dbias. */
bool translate_aten_convolution_backward(translation *t) {
    operand *dy = &t->operands[0];
    const operand *mask = &t->operands[10];
    if (!is_tensor(dy, 3)) return decline(t, "it is not 1-D");
    if (mask->rank != 3 || mask->shape[0] == (mask->shape[1] || mask->shape[2]))
        return decline(t, UNUSUAL_ARGUMENTS);
    if (!is_packed(dy)) use_copy(t, dy);
    const layer layer = {.dy = dy,
                         .direction = mask->shape[0]   ? TUNE_INPUT_GRAD
                                      : mask->shape[1] ? TUNE_WEIGHT_GRAD
                                                       : TUNE_BIAS_GRAD,
                         .has_dbias = mask->shape[2]};
    return translate_aten_layer(t, t->operands + 1, layer);
}

/* Whether the list names each of the first `count` dimensions once, of `count` + 1. */
static bool names_all_but_last(const operand *dimensions, int count) {
    unsigned named = 0;
    for (int i = 0; i < dimensions->rank; i++) {
        const int64_t given = dimensions->shape[i], place = given < 0 ? given + count + 1 : given;
        named |= 1U << (place >= 0 && place < count ? place : count);
    }
    return dimensions->rank == count && named == (1U << count) - 1;
}

/* The arguments are x, the dimensions, keepdim and a type. Autograd gets the gradient of a Linear's
 * bias by summing the rows of dy, which is that of a layer with channels last. */
bool translate_aten_sum(translation *t) {
    const operand *x = &t->operands[0];
    if ((!is_tensor(x, 2) && !is_tensor(x, 3)) || is_given(&t->operands[3]) ||
        !names_all_but_last(&t->operands[1], x->rank - 1))
        return decline(t, UNUSUAL_ARGUMENTS);
    if (x->dtype > TUNE_BF16) return decline(t, UNUSUAL_TYPES);
    const int64_t shape[] = {1, 1, x->shape[x->rank - 1]};
    const int rank = t->operands[2].integer ? x->rank : 1;
    pass_integer(t, "direction", TUNE_BIAS_GRAD);
    pass_integer(t, "layout", TUNE_NLC);
    pass_integer(t, "dtype", x->dtype);
    pass_integer(t, "batch", x->rank == 3 ? x->shape[0] : 1);
    pass_integer(t, "length", x->shape[x->rank - 2]);
    pass_integer(t, "cout", shape[2]);
    pass_integer(t, "taps", 1);
    pass_result(t, "dbias");
    give_result(t, x->dtype, rank, shape + 3 - rank);
    return pass_packed(t, "dy", x, x->dtype, x->rank, x->shape) && pose(t, &conv1d_operation);
}
