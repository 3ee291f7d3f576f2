/* conv1d's descriptor, and tune_conv1d. */
#include "runtime/call.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef tune_conv1d_args typed_args;

/* Kernels hold a position, a row's number in the batch and a filter's size in 32 bits, with room
 * for a tile to reach beyond them. */
#define LARGEST_SIZE 2000000000
#define LARGEST_STRIDE 65536

static const word_choice dtypes[] = {{"f32", TUNE_F32},   {"f16", TUNE_F16}, {"bf16", TUNE_BF16},
                                     {"tf32", TUNE_TF32}, {"c64", TUNE_C64}, {0}};
/* The codes are those of `real_taps`. */
static const word_choice tap_types[] = {{"auto", 0}, {"f32", 1}, {0}};
static const word_choice layouts[] = {{"ncl", TUNE_NCL}, {"nlc", TUNE_NLC}, {0}};
static const word_choice activations[] = {ACTIVATION_CHOICES, {"leaky_relu", TUNE_LEAKY_RELU}, {0}};
static const word_choice directions[] = {{"forward", TUNE_FORWARD},
                                         {"input_grad", TUNE_INPUT_GRAD},
                                         {"weight_grad", TUNE_WEIGHT_GRAD},
                                         {"bias_grad", TUNE_BIAS_GRAD},
                                         {0}};

static bool is_leaky(const problem *problem) {
    return problem_integer(problem, "activation") == TUNE_LEAKY_RELU;
}

#define EXTENT(name, help, fallback)                                                               \
    SIZE_FIELD(#name, help, fallback, 1, LARGEST_SIZE), MEMBER(name)

static const field_spec fields[] = {
    {EXTENT(batch, "signals, one after another", "1"), .span = SPAN_FOLDED, .may_be_empty = true,
     .headings = "batch_size"},
    {EXTENT(cin, "input channels", "1"), .headings = "in_channels"},
    {EXTENT(cout, "output channels", "1"), .headings = "out_channels"},
    {EXTENT(length, "samples in each channel", "4194304"), .main = true, .span = SPAN_BANDED},
    {EXTENT(taps, "the filter's size", "31"), .main = true, .headings = "kernel_size"},
    {SIZE_FIELD("stride", "samples between outputs", "1", 1, LARGEST_STRIDE), MEMBER(stride)},
    {EXTENT(dilation, "samples between taps", "1")},
    {EXTENT(groups, "sets of channels that do not mix", "1")},
    {ANY_FIELD("pad", "zeros at each end: a number, LEFT,RIGHT, same or causal", FIELD_ARGUMENT,
               FIELD_WORD, "0"),
     .is_pair = true, .headings = "padding"},
    {SIZE_FIELD("pad_left", "follows from pad", "0", 0, LARGEST_SIZE), MEMBER(pad_left)},
    {SIZE_FIELD("pad_right", "follows from pad", "0", 0, LARGEST_SIZE), MEMBER(pad_right)},
    {WORD_FIELD("dtype", "element type", "f32", dtypes), MEMBER(dtype), .main = true},
    {WORD_FIELD("layout", "of x and y: channels first or last", "ncl", layouts), MEMBER(layout),
     .main = true},
    {SWITCH_FIELD("flip", "1 reverses the filter, for true convolution", "0"), MEMBER(flip)},
    {SWITCH_FIELD("bias", "1 adds a value for each output channel", "0")},
    {WORD_FIELD("activation", "applied after the bias", "none", activations), MEMBER(activation)},
    {ALIGNMENT_FIELD("align", "bytes to which x, y, their gradients and the residual are aligned")},
    {INTEGER_FIELD("fft",
                   "0 allows only kernels in which an output depends on its own inputs alone",
                   FIELD_CLASS, "1", 0, 1),
     NEGATED_MEMBER(no_fft)},
    {INTEGER_FIELD("row_stride", "elements between x's channels, or with nlc its positions",
                   FIELD_ARGUMENT, NULL, 0, LARGEST_SIZE),
     MEMBER(row_stride)},
    {INTEGER_FIELD("batch_stride", "elements between x's signals", FIELD_ARGUMENT, NULL, 0,
                   1LL << 48),
     MEMBER(batch_stride)},
    {SWITCH_FIELD("strided", "1 if x is not packed; follows from the strides", "0")},
    {ALIGNMENT_FIELD("align_x",
                     "bytes to which a strided x's rows are aligned; lowered to suit them")},
    {WORD_FIELD("direction", "the layer's output, or one of its gradients", "forward", directions),
     MEMBER(direction)},
    {SWITCH_FIELD("transposed", "1 is conv_transpose1d", "0"), MEMBER(transposed)},
    {SIZE_FIELD("out_pad", "outputs added at the right end of a transposed layer", "0", 0,
                LARGEST_SIZE),
     MEMBER(out_pad), .headings = "output_padding"},
    {SWITCH_FIELD("residual", "1 adds a tensor like y after the activation", "0")},
    {REAL_FIELD("slope", "of leaky_relu, below zero", "0.01"), MEMBER(slope), .is_used = is_leaky,
     .headings = "negative_slope"},
    {WORD_FIELD("w_dtype", "type of the taps; f32 gives a c64 signal real ones", "auto", tap_types),
     MEMBER(real_taps)},
    {SIZE_FIELD("up", "1 more than the zeros put between the samples first", "1", 1,
                LARGEST_STRIDE),
     MEMBER(up), .beyond_vendor = true},
    {0}};

/* The filter has `spread` places for each sample, and an output is taken from every `skip`-th.
 * `margin` is what the two ends add to those places. */
static const derived_size derived[] = {
    {"span", "((taps - 1) * dilation) + 1"},
    {"skip", "stride - (transposed * (stride - 1))"},
    {"spread", "up * (stride / skip)"},
    {"margin", "((1 - (2 * transposed)) * (((pad_left + pad_right) - span) + 1)) + out_pad"},
    {"outputs", "(((length * spread) + (margin - spread)) / skip) + 1"},
    {"group_cin", "cin / groups"},
    {"group_cout", "cout / groups"},
    {0}};

static const tensor_spec tensors[] = {
    {"x", TUNE_INPUT, "dtype", {"batch", "cin", "length"}, .aligned_by = "align", MEMBER(x)},
    {"w", TUNE_INPUT, "dtype", {"cout", "group_cin", "taps"}, MEMBER(w)},
    {"y", TUNE_OUTPUT, "dtype", {"batch", "cout", "outputs"}, .aligned_by = "align", MEMBER(y)},
    {"bias", TUNE_INPUT, "dtype", {"cout"}, .when = "bias", MEMBER(bias)},
    {"residual",
     TUNE_INPUT,
     "dtype",
     {"batch", "cout", "outputs"},
     .when = "residual",
     .aligned_by = "align",
     MEMBER(residual)},
    {"dy", TUNE_INPUT, "dtype", {"batch", "cout", "outputs"}, .aligned_by = "align", MEMBER(dy)},
    {"dx", TUNE_OUTPUT, "dtype", {"batch", "cin", "length"}, .aligned_by = "align", MEMBER(dx)},
    {"dw", TUNE_OUTPUT, "dtype", {"cout", "group_cin", "taps"}, MEMBER(dw)},
    {"dbias", TUNE_OUTPUT, "dtype", {"cout"}, .when = "bias", MEMBER(dbias)},
    {0}};

static bool direction_uses(int64_t direction, const char *tensor) {
    static const char *const used[][6] = {[TUNE_FORWARD] = {"x", "w", "y", "bias", "residual"},
                                          [TUNE_INPUT_GRAD] = {"w", "dy", "dx"},
                                          [TUNE_WEIGHT_GRAD] = {"x", "dy", "dw", "dbias"},
                                          [TUNE_BIAS_GRAD] = {"dy", "dbias"}};
    return word_index(used[direction], tensor) >= 0;
}

static void refine(const problem *problem, tensor_spec *spec) {
    const bool is_signal = strcmp(spec->shape[0], "batch") == 0,
               is_filter = !is_signal && spec->shape[1];
    spec->absent = !direction_uses(problem_integer(problem, "direction"), spec->name);
    spec->transposed = is_signal && problem_integer(problem, "layout") == TUNE_NLC;
    if (is_filter && problem_integer(problem, "w_dtype")) spec->type = "f32";
    if (is_filter && problem_integer(problem, "transposed")) {
        spec->shape[0] = "cin";
        spec->shape[1] = "group_cout";
    }
    if (strcmp(spec->name, "x") != 0 || !problem_integer(problem, "strided")) return;
    spec->row_stride = "row_stride";
    spec->batch_stride = "batch_stride";
    spec->aligned_by = "align_x";
}

/* A family of another space may use an FFT, for all that is known. */
static void relax(problem *problem, const char *config) {
    static const char *const direct[] = {
        "fir",          "depthwise",   "depthwise_nlc", "simt",
        "mma",          "wgmma",       "halo",          "polyphase",
        "toeplitz",     "resample",    "direct",        "weights_simt",
        "weights_rows", "weights_tma", "weights_wgmma", "weights_product",
        "bias",         NULL};
    char family[WORD_SIZE];
    if (sscanf(config, "family=%63[^,]", family) == 1 && word_index(direct, family) >= 0)
        problem_put_integer(problem, "fft", 0);
}

/* As in PyTorch, "same" puts an odd zero on the right. */
static bool read_padding(const problem *problem, int64_t sides[2], error *error) {
    const char *word = problem_field(problem, "pad")->word;
    const bool same = strcasecmp(word, "same") == 0;
    const bool causal = strcasecmp(word, "causal") == 0;
    if ((same || causal) && problem_integer(problem, "transposed"))
        return refuse(error, "pad=%s is for plain layers; give a transposed one numbers", word);
    if (same && problem_integer(problem, "stride") > 1)
        return refuse(error, "pad=same needs stride=1, as in PyTorch; give the numbers instead");
    if (same || causal || strcasecmp(word, "valid") == 0) {
        const int64_t all = strcasecmp(word, "valid") == 0 ? 0 : problem_size(problem, "span") - 1;
        sides[0] = same ? all / 2 : all;
        sides[1] = all - sides[0];
        return true;
    }
    char left[WORD_SIZE], *right = left;
    copy_text(left, sizeof left, word);
    strsep(&right, ",:");
    if (strchr(word, ',') && right && *right == '0' && strspn(right, "0123456789") == 3)
        return refuse(error, "pad=%s could be one number or two; write %s%s, or %s:%d", word, left,
                      right, left, (int)strtol(right, NULL, 10));
    return (parse_whole(left, &sides[0]) && parse_whole(right ? right : left, &sides[1]) &&
            (sides[0] | sides[1]) >= 0 && sides[0] <= LARGEST_SIZE && sides[1] <= LARGEST_SIZE) ||
           refuse(error, "pad must be a count of zeros, two as in 3,0, same or causal, not \"%s\"",
                  word);
}

/* Afterwards all three fields agree, and `pad` has numbers. */
static bool complete_padding(problem *problem, error *error) {
    static const char *const names[] = {"pad_left", "pad_right"};
    int64_t sides[] = {problem_integer(problem, names[0]), problem_integer(problem, names[1])};
    if (problem_field(problem, "pad")->given && !read_padding(problem, sides, error)) return false;
    for (int i = 0; i < 2; i++) {
        if (problem_field(problem, names[i])->given &&
            problem_integer(problem, names[i]) != sides[i])
            return refuse(error, "%s contradicts pad", names[i]);
        problem_put_integer(problem, names[i], sides[i]);
    }
    char text[WORD_SIZE];
    snprintf(text, sizeof text, "%" PRId64 ",%" PRId64, sides[0], sides[1]);
    if (sides[0] == sides[1]) *strchr(text, ',') = '\0';
    return problem_set(problem, "pad", text, error);
}

static bool check_plain_length(const problem *problem, error *error) {
    const int64_t span = problem_size(problem, "span"),
                  padded =
                      (problem_field(problem, "length")->low - 1) * problem_integer(problem, "up") +
                      1 + problem_size(problem, "pad_left + pad_right");
    if (problem_integer(problem, "out_pad")) return refuse(error, "out_pad needs transposed=1");
    return span <= padded ||
           refuse(error,
                  "the filter spans %" PRId64 " samples, but the padded signal has only %" PRId64,
                  span, padded);
}

static bool check_transposed_length(const problem *problem, error *error) {
    const int64_t out_pad = problem_integer(problem, "out_pad"),
                  padding = problem_size(problem, "pad_left + pad_right");
    const int64_t whole =
        (problem_field(problem, "length")->low - 1) * problem_integer(problem, "stride") +
        problem_size(problem, "span") + out_pad;
    if (out_pad >= problem_size(problem, "max(stride, dilation)"))
        return refuse(error, "out_pad=%" PRId64 " must be less than the stride or the dilation",
                      out_pad);
    return padding < whole ||
           refuse(error, "the padding cuts %" PRId64 " outputs, but the layer has only %" PRId64,
                  padding, whole);
}

static bool check_sizes(const problem *problem, error *error) {
    const int64_t groups = problem_integer(problem, "groups"),
                  cin = problem_integer(problem, "cin"), cout = problem_integer(problem, "cout");
    if (cin % groups || cout % groups)
        return refuse(error, "groups=%" PRId64 " does not divide %s=%" PRId64, groups,
                      cin % groups ? "cin" : "cout", cin % groups ? cin : cout);
    const bool transposed = problem_integer(problem, "transposed");
    if (!(transposed ? check_transposed_length : check_plain_length)(problem, error)) return false;

    const bool is_usual = !transposed && problem_integer(problem, "direction") == TUNE_FORWARD;
    const int64_t rows = problem_size(problem, "batch * max(cin, cout)"),
                  padded = problem_size(
                      problem, "max(length, (outputs * transposed)) + (pad_left + pad_right)"),
                  weights = problem_size(problem, is_usual ? "group_cin * taps"
                                                           : "max(group_cin, group_cout) * taps");
    if (padded > LARGEST_SIZE || rows > LARGEST_SIZE || weights > LARGEST_SIZE)
        return refuse(error,
                      "the padded length, the batch's channels and a filter's weights may each "
                      "number %d at most",
                      LARGEST_SIZE);
    if (problem_size(problem, "outputs") > LARGEST_SIZE)
        return refuse(error, "a channel may have %d outputs at most", LARGEST_SIZE);
    return rows * padded <= 1LL << 48 || refuse(error, "a buffer has more than 2^48 elements");
}

/* With taps of the signal's own type, w_dtype is "auto", so that a problem has one key. */
static bool complete_filtering(problem *problem, error *error) {
    const int64_t dtype = problem_integer(problem, "dtype");
    if (dtype == TUNE_F32 && !problem_set(problem, "w_dtype", "auto", error)) return false;
    if (dtype != TUNE_C64 && problem_integer(problem, "w_dtype"))
        return refuse(error, "w_dtype=f32 needs dtype=c64");
    if ((dtype == TUNE_C64 || problem_integer(problem, "up") > 1) &&
        problem_size(problem, "direction + transposed"))
        return refuse(error, "%s is for the forward pass of a plain layer",
                      dtype == TUNE_C64 ? "dtype=c64" : "up");
    if (dtype != TUNE_C64) return true;
    if (problem_size(problem, "(bias + activation) + residual"))
        return refuse(error, "dtype=c64 takes no bias, activation or residual");
    return problem_integer(problem, "cin") == problem_integer(problem, "groups") ||
           refuse(error, "dtype=c64 needs one input channel in each group");
}

/* The input's gradient needs no bias and the bias's needs one, so each has a single key. */
static bool complete_direction(problem *problem, error *error) {
    const field *direction = problem_field(problem, "direction");
    if (direction->low == TUNE_FORWARD) return true;
    if (problem_integer(problem, "activation") || problem_integer(problem, "residual"))
        return refuse(
            error,
            "direction=%s takes no activation and no residual: dy is the gradient of the sums",
            direction->word);
    if (direction->low == TUNE_WEIGHT_GRAD) return true;
    problem_put_integer(problem, "bias", direction->low == TUNE_BIAS_GRAD);
    return !problem_integer(problem, "strided") ||
           refuse(error, "direction=%s does not read x, and takes no strides", direction->word);
}

/* Strides that say what packing would are dropped, so that such a problem has one key. */
static bool complete_strides(problem *problem, error *error) {
    const bool last = problem_integer(problem, "layout") == TUNE_NLC;
    const int64_t rows = problem_integer(problem, last ? "length" : "cin"),
                  columns = problem_integer(problem, last ? "cin" : "length"),
                  row = problem_integer(problem, "row_stride"),
                  signal = problem_integer(problem, "batch_stride");
    const field *length = problem_field(problem, "length"),
                *strided = problem_field(problem, "strided");
    const bool varies = length->low != length->high;
    const bool spread =
        (row && (row != columns || (varies && !last))) ||
        (signal && problem_integer(problem, "batch") > 1 && (signal != rows * columns || varies));
    if (spread && strided->given && !strided->low)
        return refuse(error, "strided=0 contradicts the strides");
    if (spread || strided->low) {
        problem_put_integer(problem, "strided", 1);
        return true;
    }
    problem_reset(problem, "row_stride");
    problem_reset(problem, "batch_stride");
    return problem_integer(problem, "align_x") == FULL_ALIGNMENT ||
           refuse(error, "align_x is for a strided x; a packed one has align");
}

static bool complete(problem *problem, error *error) {
    return complete_padding(problem, error) && check_sizes(problem, error) &&
           complete_strides(problem, error) && complete_direction(problem, error) &&
           complete_filtering(problem, error);
}

const operation conv1d_operation = {
    .name = "conv1d",
    .summary = "filters and convolution layers, as torch.nn.functional.conv1d",
    .fields = fields,
    .derived = derived,
    .tensors = tensors,
    .complete = complete,
    .refine = refine,
    .relax = relax};

/* ---- The typed call ---- */

static void forget_unused_buffers(tune_conv1d_args *args) {
    if (args->direction < TUNE_FORWARD || args->direction > TUNE_BIAS_GRAD) return;
    for (const tensor_spec *spec = tensors; spec->name; spec++)
        if (!direction_uses(args->direction, spec->name))
            memset((char *)args + spec->member.offset, 0, spec->member.bytes);
    if (!direction_uses(args->direction, "x")) args->row_stride = args->batch_stride = 0;
}

tune_status tune_conv1d(tune_db *db, const tune_conv1d_args *given, tune_stream stream) {
    error *error = error_of_thread();
    tune_conv1d_args args;
    if (!ARGS_READ(tune_conv1d_args, given, &args, error)) return error->status;
    forget_unused_buffers(&args);
    if (!args.up) args.up = 1;
    return status_of(call_typed(db, &conv1d_operation, &args, &args.workspace, stream, error));
}

tune_status tune_conv1d_shape(const tune_conv1d_args *given, int64_t *outputs) {
    error *error = error_of_thread();
    tune_conv1d_args args;
    problem problem;
    if (!ARGS_READ(tune_conv1d_args, given, &args, error)) return error->status;
    args.batch = 1;
    if (!args.up) args.up = 1;
    if (!problem_of_args(&conv1d_operation, &args, &problem, error)) return error->status;
    if (outputs) *outputs = problem_size(&problem, "outputs");
    return TUNE_OK;
}
