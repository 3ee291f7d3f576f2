#include "tuner/ops/gemm.h"

#include "tuner/base/process.h"
#include "tuner/vendor/epilogue.h"

#include <inttypes.h>
#include <math.h>

/* Scales lie between these, which are powers of two so that the exact pass stays exact. */
#define LEAST_SCALE 0.5
#define MOST_SCALE 2.0

int gemm_buffer_index(const problem *problem, int buffer) {
    const bool scales = problem_integer(problem, "scales");
    const bool present[GEMM_BUFFERS] = {
        true,   true,  true, problem_integer(problem, "bias"), problem_integer(problem, "residual"),
        scales, scales};
    int index = 0;
    for (int i = 0; i < buffer; i++) index += present[i];
    return present[buffer] ? index : -1;
}

static buffer_spec matrix_spec(const problem *problem, int index) {
    const gemm_matrix matrix = gemm_matrix_in(problem, index);
    const int64_t batch_stride = gemm_batch_stride(problem, &matrix);
    return (buffer_spec){.name = matrix.name,
                         .type = element_type_of(matrix.dtype),
                         .rows = problem_integer(problem, matrix.rows),
                         .columns = problem_integer(problem, matrix.columns),
                         .stride = gemm_stride(problem, &matrix),
                         .more_planes = batch_stride ? problem_integer(problem, "batch") - 1 : 0,
                         .plane_stride = batch_stride,
                         .alignment = (int)problem_integer(problem, matrix.aligned),
                         .start = {.kind = START_RANDOM, .low = -1, .high = 1}};
}

static buffer_spec scale_spec(const problem *problem, const char *name, const char *size) {
    const bool by_row = problem_integer(problem, "scales") == TUNE_ROW_SCALES;
    return vector_spec(name, TYPE_F32, by_row ? problem_integer(problem, size) : 1, LEAST_SCALE,
                       MOST_SCALE);
}

static int buffers(const problem *problem, buffer_spec specs[MAX_BUFFERS]) {
    const buffer_spec c = matrix_spec(problem, GEMM_C);
    buffer_spec all[] = {matrix_spec(problem, GEMM_A),
                         matrix_spec(problem, GEMM_B),
                         c,
                         vector_spec("bias", c.type, c.columns, -1, 1),
                         c,
                         scale_spec(problem, "scale_a", "m"),
                         scale_spec(problem, "scale_b", "n")};
    all[GEMM_RESIDUAL].name = "residual";
    all[GEMM_C].role = problem_integer(problem, "reads_c") ? ROLE_INOUT : ROLE_OUT;
    if (all[GEMM_C].role == ROLE_OUT) all[GEMM_C].start.kind = START_POISON;
    int count = 0;
    for (int i = 0; i < GEMM_BUFFERS; i++)
        if (gemm_buffer_index(problem, i) >= 0) specs[count++] = all[i];
    return count;
}

static void declare_arguments(const problem *problem, text *plan) {
    text_add(plan, "real alpha 1 any\nreal beta %s\n",
             problem_integer(problem, "reads_c") ? "1 nonzero" : "0 zero");
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const gemm_matrix matrix = gemm_matrix_in(problem, i);
        const int multiple =
            (int)problem_integer(problem, matrix.aligned) / dtype_bytes(matrix.dtype);
        text_add(plan, "integer %s %s %d %d optional\n", matrix.leading, matrix.columns, INT32_MAX,
                 multiple);
        if (problem_integer(problem, "batch") > 1)
            text_add(plan, "integer %s %s %" PRId64 " %d default (%s*%s)\n", matrix.batch_stride,
                     i == GEMM_C ? "n" : "0", INT64_MAX, multiple, matrix.rows, matrix.leading);
    }
}

static work count_work(const problem *problem) {
    buffer_spec specs[MAX_BUFFERS];
    const int count = buffers(problem, specs);
    return (work){2 * (double)buffer_count(&specs[GEMM_C]) * (double)problem_integer(problem, "k"),
                  buffers_traffic(specs, count),
                  unit_of((tune_dtype)problem_integer(problem, "dtype"))};
}

/* The exact pass has factors that keep it exact, and rows and matrices padded to an odd multiple of
 * their alignment, the least that the class promises. */
static void vary_arguments(problem *problem, data_pass pass) {
    problem_put_real(problem, "alpha", pass == PASS_SIGNS ? -0.5 : 0.8125);
    if (problem_integer(problem, "reads_c"))
        problem_put_real(problem, "beta", pass == PASS_SIGNS ? 2 : -1.25);
    for (int i = 0; i < GEMM_MATRICES && pass == PASS_SIGNS; i++) {
        const gemm_matrix matrix = gemm_matrix_in(problem, i);
        const int64_t unit = problem_integer(problem, matrix.aligned) / dtype_bytes(matrix.dtype);
        const int64_t units = (gemm_stride(problem, &matrix) / unit + 1) | 1;
        problem_put_integer(problem, matrix.leading, units * unit);
        problem_put_integer(problem, matrix.batch_stride,
                            ((problem_integer(problem, matrix.rows) * units + 1) | 1) * unit);
    }
}

static tolerance allowed_error(const problem *problem, data_pass pass) {
    const double scales = problem_integer(problem, "scales") ? MOST_SCALE * MOST_SCALE : 1;
    const sum_of_products sum = {
        .dtype = (tune_dtype)problem_integer(problem, "dtype"),
        .out_type = element_type_of(gemm_matrix_in(problem, GEMM_C).dtype),
        .activation = (tune_activation)problem_integer(problem, "activation"),
        .terms = (double)problem_integer(problem, "k"),
        .factor = fabs(problem_field(problem, "alpha")->real) * scales,
        .added = fabs(problem_field(problem, "beta")->real) +
                 (double)(problem_integer(problem, "bias") + problem_integer(problem, "residual"))};
    return tolerance_of_sum(&sum, pass);
}

/* It takes one row of A again and again, which would be in the cache anyway. */
static bool time_cpu_loop(const problem *problem, double *time_us, double *share) {
    const int64_t rows = problem_integer(problem, "m") * problem_integer(problem, "batch");
    const int64_t n = problem_integer(problem, "n"), k = problem_integer(problem, "k");
    if (problem_integer(problem, "dtype") != TUNE_F32 || n * k > 1 << 27) return false;
    float *a = allocate((size_t)(k + n * k), sizeof *a), *b = a + k;
    for (int64_t i = 0; i < k + n * k; i++) a[i] = (float)(i % 7);
    const double started = clock_now();
    int64_t row = 0;
    do {
        for (int64_t column = 0; column < n; column++) {
            float sum = 0;
            for (int64_t i = 0; i < k; i++) sum += a[i] * b[i * n + column];
            *(volatile float *)a = sum > 0 ? 1 : 2;
        }
    } while (++row < rows && clock_now() - started < 0.3);
    *share = (double)row / (double)rows;
    *time_us = 1e6 * (clock_now() - started) / *share;
    free(a);
    return true;
}

const op gemm_op = {
    .operation = &gemm_operation,
    .default_space = "builtin:spaces/gemm.lua",
    .kernels = "builtin:templates/vendor/epilogue.cu",
    .buffers = buffers,
    .declare_arguments = declare_arguments,
    .work = count_work,
    .vary_arguments = vary_arguments,
    .tolerance = allowed_error,
    .time_cpu_loop = time_cpu_loop,
    .load = cublas_load,
    .attach = epilogue_attach,
    .reference = cublas_reference,
    .baseline_open = cublas_open,
    .baseline_run = cublas_run,
    .baseline_name = cublas_name,
    .baseline_close = cublas_close,
};
