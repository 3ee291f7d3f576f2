/* GEMM's descriptor. */
#include "runtime/ops/gemm.h"

#include "runtime/problem.h"

#include <inttypes.h>
#include <string.h>

typedef tune_gemm_args typed_args;

/* Kernels hold a row or column index in 32 bits, with room to round it up to a tile. */
#define LARGEST_SIZE 2000000000

static const word_choice dtypes[] = {
    {"f32", TUNE_F32}, {"f16", TUNE_F16},   {"bf16", TUNE_BF16},   {"tf32", TUNE_TF32},
    {"f64", TUNE_F64}, {"e4m3", TUNE_E4M3}, {"f32x3", TUNE_F32X3}, {"i8", TUNE_I8},
    {"c64", TUNE_C64}, {"c128", TUNE_C128}, {"c64x3", TUNE_C64X3}, {0}};
static const word_choice out_dtypes[] = {{"auto", TUNE_AUTO},
                                         {"f32", TUNE_F32},
                                         {"f16", TUNE_F16},
                                         {"bf16", TUNE_BF16},
                                         {"f64", TUNE_F64},
                                         {"i32", TUNE_I32},
                                         {0}};
static const word_choice b_dtypes[] = {
    {"auto", TUNE_B_AUTO}, {"i4", TUNE_B_I4}, {"i8", TUNE_B_I8}, {"e2m1", TUNE_B_E2M1}, {0}};
static const word_choice activations[] = {ACTIVATION_CHOICES, {0}};
static const word_choice layouts[] = {
    {"nn", TUNE_NN}, {"nt", TUNE_NT}, {"tn", TUNE_TN}, {"tt", TUNE_TT}, {"nh", TUNE_NH},
    {"th", TUNE_TH}, {"hn", TUNE_HN}, {"ht", TUNE_HT}, {"hh", TUNE_HH}, {0}};
static const word_choice scales[] = {{"none", TUNE_NO_SCALES},
                                     {"tensor", TUNE_TENSOR_SCALES},
                                     {"row", TUNE_ROW_SCALES},
                                     {"block", TUNE_BLOCK_SCALES},
                                     {0}};

/* Sums of integers that are stored as integers have no factors. */
static bool has_real_output(const problem *problem) {
    return problem_integer(problem, "dtype") != TUNE_I8 ||
           problem_integer(problem, "out_dtype") != TUNE_AUTO;
}

#define EXTENT(name, help, fallback)                                                               \
    SIZE_FIELD(#name, help, fallback, 1, LARGEST_SIZE), MEMBER(name)
#define ROW_STRIDE(name, help)                                                                     \
    INTEGER_FIELD(#name, help, FIELD_ARGUMENT, NULL, 0, LARGEST_SIZE), MEMBER(name)
#define BATCH_STRIDE(name, help)                                                                   \
    INTEGER_FIELD(#name, help, FIELD_ARGUMENT, "-1", TUNE_PACKED, 1LL << 48), MEMBER(name)

static const field_spec fields[] = {
    {EXTENT(m, "rows of C", "2048"), .main = true, .span = SPAN_BANDED, .may_be_empty = true},
    {EXTENT(n, "columns of C", "2048"), .main = true, .span = SPAN_RANGED, .may_be_empty = true},
    {EXTENT(k, "terms in each sum", "2048"), .main = true, .span = SPAN_RANGED},
    {EXTENT(batch, "independent products", "1"), .span = SPAN_FOLDED, .may_be_empty = true,
     .headings = "b batch_size batch_count"},
    {WORD_FIELD("dtype", "type of A and B", "f32", dtypes), MEMBER(dtype), .main = true},
    {WORD_FIELD("layout", "whether A, then B, is stored transposed; h also conjugates", "nn",
                layouts),
     MEMBER(layout), .main = true},
    {WORD_FIELD("out_dtype", "type of C; auto is that of A, bf16 for e4m3, or i32 for i8", "auto",
                out_dtypes),
     MEMBER(out_dtype)},
    {WORD_FIELD("scales",
                "for e4m3 and i8: f32 factors for each operand, each row of A and column of B, or "
                "each block",
                "none", scales),
     MEMBER(scales)},
    {SWITCH_FIELD("bias", "1 adds a value for each column", "0")},
    {WORD_FIELD("activation", "applied after the bias", "none", activations), MEMBER(activation)},
    {SWITCH_FIELD("residual", "1 adds a matrix after the activation", "0")},
    {REAL_FIELD("alpha", "factor on A * B", "1"), MEMBER(alpha), .is_used = has_real_output},
    {REAL_FIELD("beta", "factor on the old C", "0"), MEMBER(beta), .zero_unless = "reads_c",
     .is_used = has_real_output},
    {ROW_STRIDE(lda, "elements between A's stored rows, if they are padded")},
    {ROW_STRIDE(ldb, "the same for B")},
    {ROW_STRIDE(ldc, "the same for C")},
    {BATCH_STRIDE(stride_a,
                  "elements between the batch's matrices A; 0 shares one, and -1 packs them")},
    {BATCH_STRIDE(stride_b, "the same for B")},
    {BATCH_STRIDE(stride_c, "the same for C")},
    {INTEGER_FIELD("atomics", "1 allows kernels whose results vary in their last bits", FIELD_CLASS,
                   "0", 0, 1),
     MEMBER(atomics)},
    {SWITCH_FIELD("reads_c", "1 if beta is not zero; follows from beta", "0")},
    {ALIGNMENT_FIELD("align_a", "bytes to which A's rows are aligned; lowered to suit lda")},
    {ALIGNMENT_FIELD("align_b", "the same for B")},
    {ALIGNMENT_FIELD("align_c", "the same for C")},
    {SIZE_FIELD("experts", "matrices B, among which `offsets` divides the rows of A", "1", 1,
                65536),
     MEMBER(experts), .headings = "num_experts"},
    {SWITCH_FIELD("gate", "1 gives B 2n columns: C = activation(first half) * second half", "0"),
     MEMBER(gate)},
    {WORD_FIELD("b_dtype", "packed weights of a narrower type than A", "auto", b_dtypes),
     MEMBER(b_dtype)},
    {SIZE_FIELD("scale_group", "terms that share a narrow weight's scale", "128", 32, LARGEST_SIZE),
     MEMBER(scale_group), .headings = "group_size"},
    {SWITCH_FIELD("symmetric", "1 if narrow weights have no offsets", "0"), MEMBER(symmetric)},
    {INTEGER_FIELD("packed", "1 tunes for matrices with no padding, and for no others", FIELD_CLASS,
                   "0", 0, 1)},
    {0}};

/* Packed weights lie in strips of 16 of B's columns, and are padded to a multiple of 128 terms. */
static const derived_size derived[] = {{"b_columns", "n * (1 + gate)"},
                                       {"strips", "ceil_div(b_columns, 16)"},
                                       {"k_blocks", "ceil_div(k, 128)"},
                                       {"scale_groups", "ceil_div((k_blocks * 128), scale_group)"},
                                       {0}};

#define STORED_AS(matrix)                                                                          \
    .row_stride = "ld" #matrix, .batch_stride = "stride_" #matrix, .aligned_by = "align_" #matrix

static const tensor_spec tensors[] = {
    {"a", TUNE_INPUT, "dtype", {"batch", "m", "k"}, STORED_AS(a), MEMBER(a)},
    {"b", TUNE_INPUT, "dtype", {"batch", "k", "n"}, STORED_AS(b), MEMBER(b)},
    {"c", TUNE_OUTPUT, "out_dtype", {"batch", "m", "n"}, STORED_AS(c), MEMBER(c)},
    {"bias", TUNE_INPUT, "out_dtype", {"n"}, .when = "bias", MEMBER(bias)},
    {"residual",
     TUNE_INPUT,
     "out_dtype",
     {"batch", "m", "n"},
     .when = "residual",
     STORED_AS(c),
     MEMBER(residual)},
    {"scale_a", TUNE_INPUT, "f32", {"m"}, .when = "scales", MEMBER(scale_a)},
    {"scale_b", TUNE_INPUT, "f32", {"n"}, .when = "scales", MEMBER(scale_b)},
    {"offsets", TUNE_INPUT, "i32", {"experts"}, MEMBER(offsets)},
    {"b_scales",
     TUNE_INPUT,
     "dtype",
     {"experts", "strips", "16 * scale_groups"},
     .when = "b_dtype",
     .alignment = 16,
     MEMBER(b_scales)},
    {"b_offsets",
     TUNE_INPUT,
     "u8",
     {"experts", "strips", "16 * scale_groups"},
     .when = "b_dtype",
     .alignment = 16,
     MEMBER(b_offsets)},
    {0}};

tune_dtype gemm_usual_out_dtype(int64_t dtype) {
    if (dtype < 0 || dtype >= TYPE_COUNT) return TUNE_AUTO;
    if (types[dtype].parts == 2) return dtype == TUNE_C64X3 ? TUNE_C64 : (tune_dtype)dtype;
    return dtype == TUNE_E4M3 ? TUNE_BF16 : dtype == TUNE_I8 ? TUNE_I32 : types[dtype].part;
}

static void refine_b(const problem *problem, tensor_spec *spec) {
    const int64_t narrow = problem_integer(problem, "b_dtype");
    if (narrow) {
        const char *words = narrow == TUNE_B_I8 ? "512 * k_blocks" : "256 * k_blocks";
        *spec = (tensor_spec){"b",
                              TUNE_INPUT,
                              "u32",
                              {"experts", "strips", words},
                              .alignment = 16,
                              .member = spec->member};
        return;
    }
    spec->transposed = problem_field(problem, "layout")->word[1] != 'n';
    if (problem_integer(problem, "experts") > 1) spec->shape[0] = "experts";
    if (problem_integer(problem, "gate")) spec->shape[2] = "b_columns";
}

/* The bias and B's scales follow B's columns, and each expert has its own. */
static void refine_vector(const problem *problem, tensor_spec *spec) {
    const bool is_scale = strcmp(spec->when, "scales") == 0,
               of_a = strcmp(spec->name, "scale_a") == 0;
    const int64_t kind = is_scale ? problem_integer(problem, "scales") : TUNE_ROW_SCALES;
    const char **shape = spec->shape;
    if (!of_a && problem_integer(problem, "experts") > 1) *shape++ = "experts";
    shape[0] = kind == TUNE_TENSOR_SCALES         ? "1"
               : of_a                             ? "m"
               : problem_integer(problem, "gate") ? "b_columns"
                                                  : "n";
    if (kind != TUNE_BLOCK_SCALES) return;
    if (!of_a) shape[0] = "ceil_div(b_columns, 128)";
    shape[1] = "k_blocks";
    spec->transposed = of_a;
}

static void refine(const problem *problem, tensor_spec *spec) {
    const char *name = spec->name;
    if (strcmp(name, "a") == 0) spec->transposed = problem_field(problem, "layout")->word[0] != 'n';
    if (strcmp(name, "b") == 0) refine_b(problem, spec);
    if (strcmp(name, "c") == 0 && problem_integer(problem, "reads_c")) spec->role = TUNE_IN_PLACE;
    if (strcmp(spec->type, "out_dtype") == 0 && problem_integer(problem, "out_dtype") == TUNE_AUTO)
        spec->type = types[gemm_usual_out_dtype(problem_integer(problem, "dtype"))].name;
    if (strcmp(name, "bias") == 0 || strncmp(name, "scale_", 6) == 0) refine_vector(problem, spec);
    if (strcmp(name, "offsets") == 0) spec->absent = problem_integer(problem, "experts") == 1;
    if (strcmp(name, "b_offsets") == 0) spec->absent = problem_integer(problem, "symmetric");
}

/* An output type that is the usual one becomes "auto", so that a problem has one key. */
static bool complete_types(problem *problem, error *error) {
    const field *in = problem_field(problem, "dtype"), *out = problem_field(problem, "out_dtype");
    const int64_t scaling = problem_integer(problem, "scales");
    const bool usual = out->low == TUNE_AUTO || out->low == gemm_usual_out_dtype(in->low),
               is_8_bit = types[in->low].bits == 8;
    const bool widens = out->low == TUNE_F32 && in->low != TUNE_F64 && types[in->low].parts == 1;
    if (!usual && !widens && !(is_8_bit && (out->low == TUNE_F16 || out->low == TUNE_BF16)))
        return refuse(error, "dtype=%s cannot have out_dtype=%s", in->word, out->word);
    if (scaling && !is_8_bit)
        return refuse(error, "scales are for dtype=e4m3 or i8; other types have alpha");
    if (scaling == TUNE_BLOCK_SCALES && in->low != TUNE_E4M3)
        return refuse(error, "scales=block is for dtype=e4m3");
    if (usual && !problem_set(problem, "out_dtype", "auto", error)) return false;
    const bool has_epilogue =
        problem_size(problem, "((scales + reads_c) + (bias + activation)) + (residual + gate)") ||
        problem_field(problem, "alpha")->real != 1;
    return has_real_output(problem) || !has_epilogue ||
           refuse(error,
                  "an i32 C takes no scales, factors or epilogue; give out_dtype=f16, bf16 or f32");
}

static bool is_range(const problem *problem, const char *name) {
    return problem_field(problem, name)->low != problem_field(problem, name)->high;
}

/* A real matrix is its own conjugate, so its h becomes t. */
static bool complete_complex(problem *problem, error *error) {
    const field *dtype = problem_field(problem, "dtype");
    const char *layout = problem_field(problem, "layout")->word;
    if (types[dtype->low].parts == 1)
        return problem_set(
            problem, "layout",
            (char[]){layout[0] == 'n' ? 'n' : 't', layout[1] == 'n' ? 'n' : 't', '\0'}, error);
    if (problem_size(problem, "(activation + gate) + experts") > 1)
        return refuse(error, "dtype=%s takes no activation, gate or experts", dtype->word);
    return problem_size(problem, "max(max(max(m, n), k), max(max(lda, ldb), ldc))") <=
               LARGEST_SIZE / 2 ||
           refuse(error, "a complex matrix has at most %d rows and columns", LARGEST_SIZE / 2);
}

/* Experts, gates, narrow weights and block scales all belong to one layer's weights. */
static bool check_layer(const problem *problem, error *error) {
    const bool has_blocks = problem_integer(problem, "scales") == TUNE_BLOCK_SCALES;
    const char *feature = problem_integer(problem, "experts") > 1 ? "experts"
                          : problem_integer(problem, "gate")      ? "a gate"
                          : problem_integer(problem, "b_dtype")   ? "narrow weights"
                          : has_blocks                            ? "block scales"
                                                                  : NULL;
    if (!feature) return true;
    if (problem_size(problem, "batch") > 1 || is_range(problem, "n") || is_range(problem, "k"))
        return refuse(error, "with %s, batch must be 1, and only m can be a range", feature);
    if (problem_size(problem, "b_columns * experts") > LARGEST_SIZE)
        return refuse(error, "B has more than %d columns in all", LARGEST_SIZE);
    if (!problem_integer(problem, "gate")) return true;
    if (has_blocks && problem_integer(problem, "n") % 128)
        return refuse(error, "a gate with block scales needs an n that 128 divides");
    return !problem_integer(problem, "reads_c") ||
           refuse(error, "a gate takes no beta; use residual");
}

/* Packed weights have one layout, which counts as nt. */
static bool complete_weights(problem *problem, error *error) {
    const field *narrow = problem_field(problem, "b_dtype");
    const int64_t dtype = problem_integer(problem, "dtype"),
                  group = problem_integer(problem, "scale_group");
    if (narrow->low == TUNE_B_AUTO)
        return (group == 128 && !problem_integer(problem, "symmetric")) ||
               refuse(error, "scale_group and symmetric need a b_dtype");
    if (dtype != TUNE_F16 && dtype != TUNE_BF16)
        return refuse(error, "b_dtype=%s needs dtype=f16 or bf16", narrow->word);
    if (group != 32 && group != 64 && group % 128)
        return refuse(error, "scale_group must be 32, 64 or a multiple of 128, not %" PRId64,
                      group);
    if (problem_integer(problem, "k") % group)
        return refuse(error, "scale_group=%" PRId64 " does not divide k=%" PRId64, group,
                      problem_integer(problem, "k"));
    if (problem_field(problem, "layout")->word[0] != 'n' ||
        problem_integer(problem, "align_a") < FULL_ALIGNMENT || problem_integer(problem, "lda") % 8)
        return refuse(
            error,
            "narrow weights need an A that is not transposed, with rows aligned to 16 bytes");
    if (narrow->low == TUNE_B_E2M1) problem_put_integer(problem, "symmetric", 1);
    problem_reset(problem, "ldb");
    return problem_set(problem, "layout", "nt", error);
}

static bool complete(problem *problem, error *error) {
    const field *beta = problem_field(problem, "beta"),
                *reads_c = problem_field(problem, "reads_c");
    if (reads_c->given && !beta->given) problem_put_real(problem, "beta", (double)reads_c->low);
    if (reads_c->given && reads_c->low != (beta->real != 0))
        return refuse(error, "reads_c=%" PRId64 " contradicts beta", reads_c->low);
    problem_put_integer(problem, "reads_c", beta->real != 0);
    return complete_types(problem, error) && complete_complex(problem, error) &&
           check_layer(problem, error) && complete_weights(problem, error);
}

const operation gemm_operation = {.name = "gemm",
                                  .summary = "C = alpha * A * B + beta * C, row-major",
                                  .fields = fields,
                                  .derived = derived,
                                  .tensors = tensors,
                                  .complete = complete,
                                  .refine = refine};
