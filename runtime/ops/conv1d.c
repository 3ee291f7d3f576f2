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

static const word_choice dtypes[] = {
    {"f32", TUNE_F32}, {"f16", TUNE_F16}, {"bf16", TUNE_BF16}, {"tf32", TUNE_TF32}, {0}};
static const word_choice layouts[] = {{"ncl", TUNE_NCL}, {"nlc", TUNE_NLC}, {0}};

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
    {WORD_FIELD("activation", "applied after the bias", "none", activation_choices),
     MEMBER(activation)},
    {ALIGNMENT_FIELD("align", "bytes to which x and y are aligned")},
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
    {0}};

static const derived_size derived[] = {
    {"span", "((taps - 1) * dilation) + 1"},
    {"outputs", "((length + ((pad_left + pad_right) - span)) / stride) + 1"},
    {"group_cin", "cin / groups"},
    {"group_cout", "cout / groups"},
    {0}};

static const tensor_spec tensors[] = {
    {"x", TUNE_INPUT, "dtype", {"batch", "cin", "length"}, .aligned_by = "align", MEMBER(x)},
    {"w", TUNE_INPUT, "dtype", {"cout", "group_cin", "taps"}, MEMBER(w)},
    {"y", TUNE_OUTPUT, "dtype", {"batch", "cout", "outputs"}, .aligned_by = "align", MEMBER(y)},
    {"bias", TUNE_INPUT, "dtype", {"cout"}, .when = "bias", MEMBER(bias)},
    {0}};

static void refine(const problem *problem, tensor_spec *spec) {
    const bool is_signal = strcmp(spec->shape[0], "batch") == 0;
    spec->transposed = is_signal && problem_integer(problem, "layout") == TUNE_NLC;
    if (strcmp(spec->name, "x") != 0 || !problem_integer(problem, "strided")) return;
    spec->row_stride = "row_stride";
    spec->batch_stride = "batch_stride";
    spec->aligned_by = "align_x";
}

/* A family of another space may use an FFT, for all that is known. */
static void relax(problem *problem, const char *config) {
    static const char *const direct[] = {"fir",   "depthwise", "depthwise_nlc", "simt", "mma",
                                         "wgmma", NULL};
    char family[WORD_SIZE];
    if (sscanf(config, "family=%63[^,]", family) == 1 && word_index(direct, family) >= 0)
        problem_put_integer(problem, "fft", 0);
}

/* As in PyTorch, "same" puts an odd zero on the right. */
static bool read_padding(const problem *problem, int64_t sides[2], error *error) {
    const char *word = problem_field(problem, "pad")->word;
    const bool same = strcasecmp(word, "same") == 0;
    if (same && problem_integer(problem, "stride") > 1)
        return refuse(error, "pad=same needs stride=1, as in PyTorch; give the numbers instead");
    if (same || strcasecmp(word, "causal") == 0 || strcasecmp(word, "valid") == 0) {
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

static bool check_sizes(const problem *problem, error *error) {
    const int64_t groups = problem_integer(problem, "groups"),
                  cin = problem_integer(problem, "cin"), cout = problem_integer(problem, "cout");
    const int64_t span = problem_size(problem, "span"),
                  padding = problem_size(problem, "pad_left + pad_right"),
                  rows = problem_size(problem, "batch * max(cin, cout)");
    const field *length = problem_field(problem, "length");
    if (cin % groups || cout % groups)
        return refuse(error, "groups=%" PRId64 " does not divide %s=%" PRId64, groups,
                      cin % groups ? "cin" : "cout", cin % groups ? cin : cout);
    if (span > length->low + padding)
        return refuse(
            error, "the filter spans %" PRId64 " samples, but the padded signal has only %" PRId64,
            span, length->low + padding);
    if (length->high + padding > LARGEST_SIZE || rows > LARGEST_SIZE ||
        problem_size(problem, "group_cin * taps") > LARGEST_SIZE)
        return refuse(error,
                      "the padded length, the batch's channels and a filter's weights may each "
                      "number %d at most",
                      LARGEST_SIZE);
    return rows * (length->high + padding) <= 1LL << 48 ||
           refuse(error, "a buffer has more than 2^48 elements");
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
           complete_strides(problem, error);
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

tune_status tune_conv1d(tune_db *db, const tune_conv1d_args *given, tune_stream stream) {
    error *error = error_of_thread();
    tune_conv1d_args args;
    if (!ARGS_READ(tune_conv1d_args, given, &args, error)) return error->status;
    return status_of(call_typed(db, &conv1d_operation, &args, &args.workspace, stream, error));
}

tune_status tune_conv1d_shape(const tune_conv1d_args *given, int64_t *outputs) {
    error *error = error_of_thread();
    tune_conv1d_args args;
    problem problem;
    if (!ARGS_READ(tune_conv1d_args, given, &args, error)) return error->status;
    args.batch = 1;
    if (!problem_of_args(&conv1d_operation, &args, &problem, error)) return error->status;
    if (outputs) *outputs = problem_size(&problem, "outputs");
    return TUNE_OK;
}
