/* GEMM's descriptor, and tune_gemm. */
#include "runtime/call.h"
#include "runtime/library.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <string.h>

typedef tune_gemm_args typed_args;

/* Kernels hold a row or column index in 32 bits, with room to round it up to a tile. */
#define LARGEST_SIZE 2000000000

static const word_choice dtypes[] = {
    {"f32", TUNE_F32}, {"f16", TUNE_F16},   {"bf16", TUNE_BF16},   {"tf32", TUNE_TF32},
    {"f64", TUNE_F64}, {"e4m3", TUNE_E4M3}, {"f32x3", TUNE_F32X3}, {0}};
static const word_choice out_dtypes[] = {{"auto", TUNE_AUTO}, {"f32", TUNE_F32}, {"f16", TUNE_F16},
                                         {"bf16", TUNE_BF16}, {"f64", TUNE_F64}, {0}};
static const word_choice activations[] = {ACTIVATION_CHOICES, {0}};
static const word_choice layouts[] = {
    {"nn", TUNE_NN}, {"nt", TUNE_NT}, {"tn", TUNE_TN}, {"tt", TUNE_TT}, {0}};
static const word_choice scales[] = {
    {"none", TUNE_NO_SCALES}, {"tensor", TUNE_TENSOR_SCALES}, {"row", TUNE_ROW_SCALES}, {0}};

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
    {WORD_FIELD("layout", "whether A, then B, is stored transposed", "nn", layouts), MEMBER(layout),
     .main = true},
    {WORD_FIELD("out_dtype", "type of C; auto is that of A, or bf16 for e4m3", "auto", out_dtypes),
     MEMBER(out_dtype)},
    {WORD_FIELD("scales",
                "for e4m3: f32 factors for each operand, or each row of A and column of B", "none",
                scales),
     MEMBER(scales)},
    {SWITCH_FIELD("bias", "1 adds a value for each column", "0")},
    {WORD_FIELD("activation", "applied after the bias", "none", activations), MEMBER(activation)},
    {SWITCH_FIELD("residual", "1 adds a matrix after the activation", "0")},
    {REAL_FIELD("alpha", "factor on A * B", "1"), MEMBER(alpha)},
    {REAL_FIELD("beta", "factor on the old C", "0"), MEMBER(beta), .zero_unless = "reads_c"},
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
    {0}};

static tune_dtype usual_out_dtype(int64_t dtype) {
    if (dtype < 0 || dtype >= TYPE_COUNT) return TUNE_AUTO;
    return dtype == TUNE_E4M3 ? TUNE_BF16 : types[dtype].part;
}

static void refine(const problem *problem, tensor_spec *spec) {
    const char *layout = problem_field(problem, "layout")->word;
    if (strcmp(spec->name, "a") == 0) spec->transposed = layout[0] == 't';
    if (strcmp(spec->name, "b") == 0) spec->transposed = layout[1] == 't';
    if (strcmp(spec->name, "c") == 0 && problem_integer(problem, "reads_c"))
        spec->role = TUNE_IN_PLACE;
    if (strcmp(spec->type, "out_dtype") == 0 && problem_integer(problem, "out_dtype") == TUNE_AUTO)
        spec->type = types[usual_out_dtype(problem_integer(problem, "dtype"))].name;
    if (strncmp(spec->name, "scale_", 6) == 0 &&
        problem_integer(problem, "scales") == TUNE_TENSOR_SCALES)
        spec->shape[0] = "1";
}

/* An output type that is the usual one becomes "auto", so that a problem has one key. */
static bool complete_types(problem *problem, error *error) {
    const field *in = problem_field(problem, "dtype"), *out = problem_field(problem, "out_dtype");
    const bool usual = out->low == TUNE_AUTO || out->low == usual_out_dtype(in->low);
    const bool widens = out->low == TUNE_F32 && in->low != TUNE_F64;
    if (!usual && !widens && !(in->low == TUNE_E4M3 && out->low == TUNE_F16))
        return refuse(error, "dtype=%s cannot have out_dtype=%s", in->word, out->word);
    if (problem_integer(problem, "scales") && in->low != TUNE_E4M3)
        return refuse(error, "scales are for dtype=e4m3; other types have alpha");
    return !usual || problem_set(problem, "out_dtype", "auto", error);
}

static bool complete(problem *problem, error *error) {
    const field *beta = problem_field(problem, "beta"),
                *reads_c = problem_field(problem, "reads_c");
    if (reads_c->given && !beta->given) problem_put_real(problem, "beta", (double)reads_c->low);
    if (reads_c->given && reads_c->low != (beta->real != 0))
        return refuse(error, "reads_c=%" PRId64 " contradicts beta", reads_c->low);
    problem_put_integer(problem, "reads_c", beta->real != 0);
    return complete_types(problem, error);
}

const operation gemm_operation = {.name = "gemm",
                                  .summary = "C = alpha * A * B + beta * C, row-major",
                                  .fields = fields,
                                  .tensors = tensors,
                                  .complete = complete,
                                  .refine = refine};

/* ---- The typed call ---- */

static const char scaling_plan[] =
    "plan 1\n"
    "buffer c 2\n"
    "integer batch 1 2147483647 1 required\n"
    "integer m 1 2147483647 1 required\n"
    "integer n 1 2147483647 1 required\n"
    "integer ldc n 2147483647 1 optional\n"
    "integer stride_c 0 9223372036854775807 1 default (m*ldc)\n"
    "integer dtype 0 4 1 required\n"
    "real beta 0 any\n"
    "launch scale ceil_div(((batch*m)*n),256) 1 1 256 1 1 0\n"
    "pointer c 0\nu64 ((batch*m)*n)\nu64 m\nu64 n\nu64 ldc\nu64 stride_c\nf64 beta\nu32 dtype\n"
    "end\n";

/* C = beta * C, for a product that has no terms or whose alpha is 0. A and B are not looked at. */
static bool scale_only(tune_db *db, tune_gemm_args args, tune_stream stream, error *error) {
    problem problem;
    tune_kernel kernel;
    args.k = 1;
    args.a = args.b = NULL;
    args.lda = args.ldb = args.stride_a = args.stride_b = 0;
    if (!problem_of_args(&gemm_operation, &args, &problem, error)) return false;
    if (args.workspace.query) *args.workspace.query = 0;
    if (args.workspace.query || args.beta == 1) return true;
    if (!library_scaler(db, scaling_plan, &kernel, error)) return false;
    problem_bind(&problem, kernel_plan(&kernel), &kernel.binding);
    const tune_argument arguments[] = {tune_buffer("c", args.c),
                                       tune_integer("dtype", problem_tensor(&problem, "c").type)};
    return tune_launch(&kernel, arguments, COUNT_OF(arguments), NULL, stream) == TUNE_OK;
}

static bool gemm(tune_db *db, const tune_gemm_args *given, tune_stream stream, error *error) {
    tune_gemm_args args;
    if (!ARGS_READ(tune_gemm_args, given, &args, error)) return false;
    if (args.out_dtype == usual_out_dtype(args.dtype)) args.out_dtype = TUNE_AUTO;
    if (args.batch == 1) args.stride_a = args.stride_b = args.stride_c = TUNE_PACKED;
    if (!args.scales) args.scale_a = args.scale_b = NULL;
    if (db && args.m > 0 && args.n > 0 && args.batch > 0 && args.k >= 0) {
        const bool plain = !args.bias && !args.activation && !args.residual;
        if (plain && (args.k == 0 || args.alpha == 0)) return scale_only(db, args, stream, error);
        if (args.k == 0) return refuse(error, "no kernel serves k=0 with an epilogue");
    }
    return call_typed(db, &gemm_operation, &args, &args.workspace, stream, error);
}

tune_status tune_gemm(tune_db *db, const tune_gemm_args *args, tune_stream stream) {
    return status_of(gemm(db, args, stream, error_of_thread()));
}
