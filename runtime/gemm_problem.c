#include "runtime/gemm_problem.h"

#include <inttypes.h>

const char *const gemm_dtypes[] = {"f32", "f16", "bf16", "tf32", "f64", "e4m3", NULL};
const char *const gemm_layouts[] = {"nn", "nt", "tn", "tt", NULL};

/* Kernels hold a row or column index in 32 bits, with room to round it up to a tile. */
#define LARGEST_SIZE 2000000000

static const field_spec specs[] = {
    {"m", FIELD_SIZE, FIELD_INTEGER, "2048", 1, LARGEST_SIZE, NULL, true, "rows of C"},
    {"n", FIELD_SIZE, FIELD_INTEGER, "2048", 1, LARGEST_SIZE, NULL, true, "columns of C"},
    {"k", FIELD_SIZE, FIELD_INTEGER, "2048", 1, LARGEST_SIZE, NULL, true, "terms in each sum"},
    {"batch", FIELD_SIZE, FIELD_INTEGER, "1", 1, LARGEST_SIZE, NULL, false, "independent products"},
    {"dtype", FIELD_KEY, FIELD_WORD, "f32", 0, 0, gemm_dtypes, true, "element type"},
    {"layout", FIELD_KEY, FIELD_WORD, "nn", 0, 0, gemm_layouts, true,
     "whether A, then B, is stored transposed"},
    {"alpha", FIELD_ARGUMENT, FIELD_REAL, "1", 0, 0, NULL, false, "factor on A * B"},
    {"beta", FIELD_ARGUMENT, FIELD_REAL, "0", 0, 0, NULL, false, "factor on the old C"},
    {"lda", FIELD_ARGUMENT, FIELD_INTEGER, NULL, 0, LARGEST_SIZE, NULL, false,
     "elements between A's stored rows, if they are padded"},
    {"ldb", FIELD_ARGUMENT, FIELD_INTEGER, NULL, 0, LARGEST_SIZE, NULL, false, "the same for B"},
    {"ldc", FIELD_ARGUMENT, FIELD_INTEGER, NULL, 0, LARGEST_SIZE, NULL, false, "the same for C"},
    {"reads_c", FIELD_KEY, FIELD_INTEGER, "0", 0, 1, NULL, false,
     "1 if beta is not zero; follows from beta"},
    {"align_a", FIELD_ALIGNMENT, FIELD_INTEGER, "16", 1, FULL_ALIGNMENT, NULL, false,
     "bytes to which A's rows are aligned; lowered to suit lda"},
    {"align_b", FIELD_ALIGNMENT, FIELD_INTEGER, "16", 1, FULL_ALIGNMENT, NULL, false,
     "the same for B"},
    {"align_c", FIELD_ALIGNMENT, FIELD_INTEGER, "16", 1, FULL_ALIGNMENT, NULL, false,
     "the same for C"},
};

gemm_matrix gemm_matrix_of(int matrix, int dtype, int layout) {
    static const int input_bytes[] = {4, 2, 2, 4, 8, 1}, output_bytes[] = {4, 2, 2, 4, 8, 2};
    if (matrix == GEMM_C)
        return (gemm_matrix){"c", "m", "n", "ldc", "align_c", output_bytes[dtype]};
    const int bytes = input_bytes[dtype];
    if (matrix == GEMM_A)
        return layout == TUNE_TN || layout == TUNE_TT
                   ? (gemm_matrix){"a", "k", "m", "lda", "align_a", bytes}
                   : (gemm_matrix){"a", "m", "k", "lda", "align_a", bytes};
    return layout == TUNE_NT || layout == TUNE_TT
               ? (gemm_matrix){"b", "n", "k", "ldb", "align_b", bytes}
               : (gemm_matrix){"b", "k", "n", "ldb", "align_b", bytes};
}

gemm_matrix gemm_matrix_in(const problem *problem, int matrix) {
    return gemm_matrix_of(matrix, (int)problem_integer(problem, "dtype"),
                          (int)problem_integer(problem, "layout"));
}

int64_t gemm_stride(const problem *problem, const gemm_matrix *matrix) {
    const int64_t leading = problem_integer(problem, matrix->leading);
    return leading ? leading : problem_integer(problem, matrix->columns);
}

static bool complete_matrix(problem *problem, const gemm_matrix *matrix, error *error) {
    const field *columns = problem_field(problem, matrix->columns);
    const int64_t stride = gemm_stride(problem, matrix);
    const int64_t promised = problem_integer(problem, matrix->aligned);
    if (stride < columns->high)
        return refuse(
            error, "%s=%" PRId64 " is shorter than a stored row, which has %s=%" PRId64 " elements",
            matrix->leading, stride, columns->name, columns->high);
    if (promised != alignment_of((uint64_t)promised) || promised < matrix->element_bytes)
        return refuse(error, "%s must be a power of two from %d to %d, not %" PRId64,
                      matrix->aligned, matrix->element_bytes, FULL_ALIGNMENT, promised);
    if ((double)problem_integer(problem, "batch") * (double)problem_integer(problem, matrix->rows) *
            (double)stride >
        0x1p48)
        return refuse(error, "matrix %s has more than 2^48 elements", matrix->name);

    const bool varies = !problem_integer(problem, matrix->leading) && columns->low != columns->high;
    const int64_t row_bytes = (varies ? 1 : stride) * matrix->element_bytes;
    problem_put_integer(problem, matrix->aligned, alignment_of((uint64_t)(row_bytes | promised)));
    return true;
}

static bool complete(problem *problem, error *error) {
    const field *beta = problem_field(problem, "beta"),
                *reads_c = problem_field(problem, "reads_c");
    if (reads_c->given && !beta->given) problem_put_real(problem, "beta", (double)reads_c->low);
    if (reads_c->given && reads_c->low != (beta->real != 0))
        return refuse(error, "reads_c=%" PRId64 " contradicts beta", reads_c->low);
    problem_put_integer(problem, "reads_c", beta->real != 0);
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const gemm_matrix matrix = gemm_matrix_in(problem, i);
        if (!complete_matrix(problem, &matrix, error)) return false;
    }
    return true;
}

const operation gemm_operation = {
    "gemm", "C = alpha * A * B + beta * C, row-major", specs, COUNT_OF(specs), complete, NULL};
