#include "runtime/conv1d_problem.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

const char *const conv1d_layouts[] = {"ncl", "nlc", NULL};

/* The first of dtype_names. */
static const char *const dtypes[] = {"f32", "f16", "bf16", "tf32", NULL};

/* Kernels hold a position, a row's number in the batch and a filter's size in 32 bits, with room
 * for a tile to reach beyond them. */
#define LARGEST_SIZE 2000000000
#define LARGEST_STRIDE 65536

static const field_spec specs[] = {
    {"batch", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_SIZE, NULL, false,
     "signals, one after another"},
    {"cin", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_SIZE, NULL, false, "input channels"},
    {"cout", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_SIZE, NULL, false, "output channels"},
    {"length", FIELD_SIZE, FIELD_INTEGER, "4194304", 1, LARGEST_SIZE, NULL, true,
     "samples in each channel"},
    {"taps", FIELD_SIZE, FIELD_INTEGER, "31", 1, LARGEST_SIZE, NULL, true, "the filter's size"},
    {"stride", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_STRIDE, NULL, false,
     "samples between outputs"},
    {"dilation", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_SIZE, NULL, false,
     "samples between taps"},
    {"groups", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_SIZE, NULL, false,
     "sets of channels that do not mix"},
    {"pad", FIELD_ARGUMENT, FIELD_WORD, "0", 0, 0, NULL, false,
     "zeros at each end: a number, LEFT,RIGHT, same or causal"},
    {"pad_left", FIELD_SIZE, FIELD_INTEGER, "0", 0, LARGEST_SIZE, NULL, false, "follows from pad"},
    {"pad_right", FIELD_SIZE, FIELD_INTEGER, "0", 0, LARGEST_SIZE, NULL, false, "follows from pad"},
    {"dtype", FIELD_KEY, FIELD_WORD, "f32", 0, 0, dtypes, true, "element type"},
    {"layout", FIELD_KEY, FIELD_WORD, "ncl", 0, 0, conv1d_layouts, true,
     "of x and y: channels first or last"},
    {"flip", FIELD_KEY, FIELD_INTEGER, "0", 0, 1, NULL, false,
     "1 reverses the filter, for true convolution"},
    {"bias", FIELD_KEY, FIELD_INTEGER, "0", 0, 1, NULL, false,
     "1 adds a value for each output channel"},
    {"activation", FIELD_KEY, FIELD_WORD, "none", 0, 0, activation_names, false,
     "applied after the bias"},
    {"align", FIELD_CLASS, FIELD_INTEGER, "16", 1, FULL_ALIGNMENT, NULL, false,
     "bytes to which x and y are aligned"},
};

static int64_t span_of(const problem *problem) {
    return (problem_integer(problem, "taps") - 1) * problem_integer(problem, "dilation") + 1;
}

static int64_t padding_of(const problem *problem) {
    return problem_integer(problem, "pad_left") + problem_integer(problem, "pad_right");
}

int64_t conv1d_outputs(const problem *problem) {
    return (problem_integer(problem, "length") + padding_of(problem) - span_of(problem)) /
               problem_integer(problem, "stride") +
           1;
}

/* As in PyTorch, "same" puts an odd zero on the right. */
static bool read_padding(const problem *problem, int64_t sides[2], error *error) {
    const char *word = problem_field(problem, "pad")->word;
    const bool same = strcasecmp(word, "same") == 0;
    if (same && problem_integer(problem, "stride") > 1)
        return refuse(error, "pad=same needs stride=1, as in PyTorch; give the numbers instead");
    if (same || strcasecmp(word, "causal") == 0 || strcasecmp(word, "valid") == 0) {
        const int64_t all = strcasecmp(word, "valid") == 0 ? 0 : span_of(problem) - 1;
        sides[0] = same ? all / 2 : all;
        sides[1] = all - sides[0];
        return true;
    }
    char left[WORD_SIZE], *right = left;
    copy_text(left, sizeof left, word);
    strsep(&right, ",:");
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
    const field *length = problem_field(problem, "length");
    if (cin % groups || cout % groups)
        return refuse(error, "groups=%" PRId64 " does not divide %s=%" PRId64, groups,
                      cin % groups ? "cin" : "cout", cin % groups ? cin : cout);
    if (span_of(problem) > length->low + padding_of(problem))
        return refuse(
            error, "the filter spans %" PRId64 " samples, but the padded signal has only %" PRId64,
            span_of(problem), length->low + padding_of(problem));
    if (length->high + padding_of(problem) > LARGEST_SIZE ||
        problem_integer(problem, "batch") * (cin > cout ? cin : cout) > LARGEST_SIZE ||
        cin / groups * problem_integer(problem, "taps") > LARGEST_SIZE)
        return refuse(error,
                      "the padded length, the batch's channels and a filter's weights may each "
                      "number %d at most",
                      LARGEST_SIZE);
    const double widest = (double)(cin > cout ? cin : cout);
    const double longest =
        (double)problem_integer(problem, "batch") * (double)(length->high + padding_of(problem));
    return (widest * longest <= 0x1p48 && (double)cout * (double)cin / (double)groups *
                                                  (double)problem_integer(problem, "taps") <=
                                              0x1p48) ||
           refuse(error, "a buffer has more than 2^48 elements");
}

static bool complete(problem *problem, error *error) {
    for (const field *field = problem->fields; field < problem->fields + problem->count; field++)
        if (field->low != field->high && strcmp(field->name, "length") &&
            strcmp(field->name, "batch"))
            return refuse(error, "%s cannot be a range; length and batch can", field->name);
    return check_alignment(problem, "align", (tune_dtype)problem_integer(problem, "dtype"),
                           error) &&
           complete_padding(problem, error) && check_sizes(problem, error);
}

const operation conv1d_operation = {
    "conv1d", "filters and convolution layers, as torch.nn.functional.conv1d",
    specs,    COUNT_OF(specs),
    complete, NULL};
