#include "runtime/gemm_problem.h"

#include <inttypes.h>

const char *const gemm_layouts[] = {"nn", "nt", "tn", "tt", NULL};
const char *const gemm_scales[] = {"none", "tensor", "row", NULL};

/* One ahead of tune_dtype. */
static const char *const out_dtypes[] = {"auto", "f32", "f16", "bf16", NULL};

/* Kernels hold a row or column index in 32 bits, with room to round it up to a tile. */
#define LARGEST_SIZE 2000000000
#define LARGEST_STRIDE (1LL << 36)

static const field_spec specs[] = {
    {"m", FIELD_SIZE, FIELD_INTEGER, "2048", 1, LARGEST_SIZE, NULL, true, "rows of C"},
    {"n", FIELD_SIZE, FIELD_INTEGER, "2048", 1, LARGEST_SIZE, NULL, true, "columns of C"},
    {"k", FIELD_SIZE, FIELD_INTEGER, "2048", 1, LARGEST_SIZE, NULL, true, "terms in each sum"},
    {"batch", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_SIZE, NULL, false, "independent products"},
    {"dtype", FIELD_KEY, FIELD_WORD, "f32", 0, 0, dtype_names, true, "type of A and B"},
    {"layout", FIELD_KEY, FIELD_WORD, "nn", 0, 0, gemm_layouts, true,
     "whether A, then B, is stored transposed"},
    {"out_dtype", FIELD_KEY, FIELD_WORD, "auto", 0, 0, out_dtypes, false,
     "type of C; auto is that of A, or bf16 for e4m3"},
    {"scales", FIELD_KEY, FIELD_WORD, "none", 0, 0, gemm_scales, false,
     "for e4m3: f32 factors for each operand, or each row of A and column of B"},
    {"bias", FIELD_KEY, FIELD_INTEGER, "0", 0, 1, NULL, false, "1 adds a value for each column"},
    {"activation", FIELD_KEY, FIELD_WORD, "none", 0, 0, activation_names, false,
     "applied after the bias"},
    {"residual", FIELD_KEY, FIELD_INTEGER, "0", 0, 1, NULL, false,
     "1 adds a matrix after the activation"},
    {"alpha", FIELD_ARGUMENT, FIELD_REAL, "1", 0, 0, NULL, false, "factor on A * B"},
    {"beta", FIELD_ARGUMENT, FIELD_REAL, "0", 0, 0, NULL, false, "factor on the old C"},
    {"lda", FIELD_ARGUMENT, FIELD_INTEGER, NULL, 0, LARGEST_SIZE, NULL, false,
     "elements between A's stored rows, if they are padded"},
    {"ldb", FIELD_ARGUMENT, FIELD_INTEGER, NULL, 0, LARGEST_SIZE, NULL, false, "the same for B"},
    {"ldc", FIELD_ARGUMENT, FIELD_INTEGER, NULL, 0, LARGEST_SIZE, NULL, false, "the same for C"},
    {"stride_a", FIELD_ARGUMENT, FIELD_INTEGER, "-1", TUNE_PACKED, LARGEST_STRIDE, NULL, false,
     "elements between the batch's matrices A; 0 shares one, and -1 packs them"},
    {"stride_b", FIELD_ARGUMENT, FIELD_INTEGER, "-1", TUNE_PACKED, LARGEST_STRIDE, NULL, false,
     "the same for B"},
    {"stride_c", FIELD_ARGUMENT, FIELD_INTEGER, "-1", TUNE_PACKED, LARGEST_STRIDE, NULL, false,
     "the same for C"},
    {"atomics", FIELD_CLASS, FIELD_INTEGER, "0", 0, 1, NULL, false,
     "1 allows kernels whose results vary in their last bits"},
    {"reads_c", FIELD_KEY, FIELD_INTEGER, "0", 0, 1, NULL, false,
     "1 if beta is not zero; follows from beta"},
    {"align_a", FIELD_CLASS, FIELD_INTEGER, "16", 1, FULL_ALIGNMENT, NULL, false,
     "bytes to which A's rows are aligned; lowered to suit lda"},
    {"align_b", FIELD_CLASS, FIELD_INTEGER, "16", 1, FULL_ALIGNMENT, NULL, false, "the same for B"},
    {"align_c", FIELD_CLASS, FIELD_INTEGER, "16", 1, FULL_ALIGNMENT, NULL, false, "the same for C"},
};

tune_dtype gemm_out_dtype(tune_dtype dtype, tune_dtype out_dtype) {
    const tune_dtype usual = dtype == TUNE_E4M3                          ? TUNE_BF16
                             : dtype == TUNE_TF32 || dtype == TUNE_F32X3 ? TUNE_F32
                                                                         : dtype;
    if (out_dtype == TUNE_AUTO || out_dtype == usual) return usual;
    const bool widens = out_dtype == TUNE_F32 && dtype != TUNE_F64;
    return widens || (dtype == TUNE_E4M3 && out_dtype == TUNE_F16) ? out_dtype : TUNE_AUTO;
}

gemm_matrix gemm_matrix_of(int matrix, tune_dtype dtype, tune_layout layout) {
    static const gemm_matrix upright[] = {{"a", "m", "k", "lda", "stride_a", "align_a", 0},
                                          {"b", "k", "n", "ldb", "stride_b", "align_b", 0},
                                          {"c", "m", "n", "ldc", "stride_c", "align_c", 0}};
    gemm_matrix stored = upright[matrix];
    stored.dtype = dtype;
    if (gemm_layouts[layout][matrix] == 't') {
        stored.rows = upright[matrix].columns;
        stored.columns = upright[matrix].rows;
    }
    return stored;
}

static tune_dtype out_dtype_in(const problem *problem) {
    return gemm_out_dtype((tune_dtype)problem_integer(problem, "dtype"),
                          (tune_dtype)(problem_integer(problem, "out_dtype") - 1));
}

gemm_matrix gemm_matrix_in(const problem *problem, int matrix) {
    return gemm_matrix_of(matrix,
                          matrix == GEMM_C ? out_dtype_in(problem)
                                           : (tune_dtype)problem_integer(problem, "dtype"),
                          (tune_layout)problem_integer(problem, "layout"));
}

int64_t gemm_stride(const problem *problem, const gemm_matrix *matrix) {
    const int64_t leading = problem_integer(problem, matrix->leading);
    return leading ? leading : problem_integer(problem, matrix->columns);
}

int64_t gemm_batch_stride(const problem *problem, const gemm_matrix *matrix) {
    const int64_t stride = problem_integer(problem, matrix->batch_stride);
    return stride != TUNE_PACKED
               ? stride
               : problem_integer(problem, matrix->rows) * gemm_stride(problem, matrix);
}

bool gemm_batches_apart(int64_t batch, int64_t m, int64_t n, int64_t ldc, int64_t stride_c) {
    return batch <= 1 || stride_c >= (m - 1) * ldc + n ||
           (stride_c >= n && (ldc - n) / stride_c >= batch - 1);
}

static bool complete_matrix(problem *problem, const gemm_matrix *matrix, error *error) {
    const int element_bytes = dtype_bytes(matrix->dtype);
    const int64_t batch = problem_integer(problem, "batch");
    const field *columns = problem_field(problem, matrix->columns);
    const int64_t stride = gemm_stride(problem, matrix);
    const int64_t promised = problem_integer(problem, matrix->aligned);
    if (stride < columns->high)
        return refuse(
            error, "%s=%" PRId64 " is shorter than a stored row, which has %s=%" PRId64 " elements",
            matrix->leading, stride, columns->name, columns->high);
    if (!check_alignment(problem, matrix->aligned, matrix->dtype, error)) return false;
    if ((double)(batch - 1) * (double)gemm_batch_stride(problem, matrix) +
            (double)problem_integer(problem, matrix->rows) * (double)stride >
        0x1p48)
        return refuse(error, "matrix %s has more than 2^48 elements", matrix->name);

    const bool varies = !problem_integer(problem, matrix->leading) && columns->low != columns->high;
    const int64_t between = batch > 1 ? problem_integer(problem, matrix->batch_stride) : 0;
    const int64_t steps = (varies ? 1 : stride) | (between == TUNE_PACKED ? 0 : between);
    problem_put_integer(problem, matrix->aligned,
                        alignment_of((uint64_t)(steps * element_bytes | promised)));
    return true;
}

/* An output type that is the usual one becomes "auto", so that a problem has one key. */
static bool complete_types(problem *problem, error *error) {
    const field *dtype = problem_field(problem, "dtype");
    if (out_dtype_in(problem) == TUNE_AUTO)
        return refuse(error, "dtype=%s cannot have out_dtype=%s", dtype->word,
                      problem_field(problem, "out_dtype")->word);
    if (problem_integer(problem, "scales") && dtype->low != TUNE_E4M3)
        return refuse(error, "scales are for dtype=e4m3; other types have alpha");
    return out_dtype_in(problem) != gemm_out_dtype((tune_dtype)dtype->low, TUNE_AUTO) ||
           problem_set(problem, "out_dtype", "auto", error);
}

static bool complete(problem *problem, error *error) {
    const field *beta = problem_field(problem, "beta"),
                *reads_c = problem_field(problem, "reads_c");
    if (reads_c->given && !beta->given) problem_put_real(problem, "beta", (double)reads_c->low);
    if (reads_c->given && reads_c->low != (beta->real != 0))
        return refuse(error, "reads_c=%" PRId64 " contradicts beta", reads_c->low);
    problem_put_integer(problem, "reads_c", beta->real != 0);
    if (!complete_types(problem, error)) return false;
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const gemm_matrix matrix = gemm_matrix_in(problem, i);
        if (!complete_matrix(problem, &matrix, error)) return false;
    }
    const gemm_matrix c = gemm_matrix_in(problem, GEMM_C);
    return gemm_batches_apart(problem_integer(problem, "batch"), problem_integer(problem, "m"),
                              problem_integer(problem, "n"), gemm_stride(problem, &c),
                              gemm_batch_stride(problem, &c)) ||
           refuse(error, "with stride_c=%" PRId64 ", the matrices of C overlap",
                  gemm_batch_stride(problem, &c));
}

const operation gemm_operation = {
    "gemm", "C = alpha * A * B + beta * C, row-major", specs, COUNT_OF(specs), complete, NULL};
