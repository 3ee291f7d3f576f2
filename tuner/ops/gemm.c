#include "tuner/ops/gemm.h"

#include <math.h>

static element_type type_of(const problem *problem) {
    const int64_t dtype = problem_integer(problem, "dtype");
    return dtype == TUNE_F16 ? TYPE_F16 : dtype == TUNE_BF16 ? TYPE_BF16 : TYPE_F32;
}

static bool has_dtype(const problem *problem, error *error) {
    const field *dtype = problem_field(problem, "dtype");
    return dtype->low <= TUNE_BF16 ||
           fail(error, TUNE_MISS, "dtype=%s has no kernels yet; f32, f16 and bf16 do", dtype->word);
}

static int buffers(const problem *problem, buffer_spec specs[MAX_BUFFERS]) {
    const buffer_role of_c = problem_integer(problem, "reads_c") ? ROLE_INOUT : ROLE_OUT;
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const gemm_matrix matrix = gemm_matrix_in(problem, i);
        const buffer_role role = i == GEMM_C ? of_c : ROLE_IN;
        specs[i] = (buffer_spec){
            .name = matrix.name,
            .type = type_of(problem),
            .role = role,
            .rows = problem_integer(problem, "batch") * problem_integer(problem, matrix.rows),
            .columns = problem_integer(problem, matrix.columns),
            .stride = gemm_stride(problem, &matrix),
            .alignment = (int)problem_integer(problem, matrix.aligned),
            .start = {
                .kind = role == ROLE_OUT ? START_POISON : START_RANDOM, .low = -1, .high = 1}};
    }
    return GEMM_MATRICES;
}

static void declare_arguments(const problem *problem, text *plan) {
    text_add(plan, "real alpha 1 any\nreal beta %s\n",
             problem_integer(problem, "reads_c") ? "1 nonzero" : "0 zero");
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const gemm_matrix matrix = gemm_matrix_in(problem, i);
        text_add(plan, "integer %s %s %d %d optional\n", matrix.leading, matrix.columns, INT32_MAX,
                 (int)problem_integer(problem, matrix.aligned) / matrix.element_bytes);
    }
}

static work count_work(const problem *problem) {
    buffer_spec specs[MAX_BUFFERS];
    buffers(problem, specs);
    const buffer_spec *c = &specs[GEMM_C];
    work work = {2 * (double)c->rows * (double)c->columns * (double)problem_integer(problem, "k"),
                 0, c->type == TYPE_F32 ? UNIT_F32 : UNIT_TENSOR_16};
    for (const buffer_spec *spec = specs; spec <= c; spec++)
        work.bytes += (double)spec->rows * (double)spec->columns *
                      (double)element_bytes(spec->type) * (spec->role == ROLE_INOUT ? 2 : 1);
    return work;
}

/* The exact pass has factors that keep it exact, and rows padded to an odd multiple of their
 * alignment, the least that the class promises. */
static void vary_arguments(problem *problem, data_pass pass) {
    problem_put_real(problem, "alpha", pass == PASS_SIGNS ? -0.5 : 0.8125);
    if (problem_integer(problem, "reads_c"))
        problem_put_real(problem, "beta", pass == PASS_SIGNS ? 2 : -1.25);
    for (int i = 0; i < GEMM_MATRICES && pass == PASS_SIGNS; i++) {
        const gemm_matrix matrix = gemm_matrix_in(problem, i);
        const int64_t unit = problem_integer(problem, matrix.aligned) / matrix.element_bytes;
        problem_put_integer(problem, matrix.leading,
                            ((gemm_stride(problem, &matrix) / unit + 1) | 1) * unit);
    }
}

/* Inputs are uniform in [-1, 1), so partial sums grow like sqrt(k) / 3. Rounding each of k of them
 * to nearest in f32 gives an error with a deviation near k * u / 10, and several times that where a
 * sum wanders far. Tensor cores round towards zero instead, once per 16 terms, and those errors add
 * up: k * sqrt(k) * u / 48. TF32 inputs would give 1,500 * sqrt(k) * u. */
static tolerance allowed_error(const problem *problem, data_pass pass) {
    const element_type type = type_of(problem);
    const double k = (double)problem_integer(problem, "k"), u = element_roundoff(TYPE_F32);
    const double summing = k * u * (4 + (type == TYPE_F32 ? 0 : sqrt(k) / 2));
    const double alpha = fabs(problem_field(problem, "alpha")->real);
    const double beta = fabs(problem_field(problem, "beta")->real);
    const double subnormal = type == TYPE_F16 ? 0x1p-25 : 0;
    return (tolerance){.relative = element_roundoff(type) + 2 * u,
                       .absolute = alpha * summing + 4 * beta * u + subnormal,
                       .exact = pass == PASS_SIGNS};
}

const op gemm_op = {
    .operation = &gemm_operation,
    .default_space = "builtin:spaces/gemm.lua",
    .supports = has_dtype,
    .buffers = buffers,
    .declare_arguments = declare_arguments,
    .work = count_work,
    .vary_arguments = vary_arguments,
    .tolerance = allowed_error,
    .load = cublas_load,
    .reference = cublas_reference,
    .baseline_open = cublas_open,
    .baseline_run = cublas_run,
    .baseline_name = cublas_name,
    .baseline_close = cublas_close,
};
