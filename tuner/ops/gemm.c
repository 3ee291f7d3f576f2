/* How GEMM is judged. */
#include "tuner/base/process.h"
#include "tuner/ops/sums.h"
#include "tuner/vendor/library.h"

#include <math.h>
#include <string.h>

/* Scales lie between these, which are powers of two so that the exact pass stays exact. */
#define LEAST_SCALE 0.5
#define MOST_SCALE 2.0

static void choose_data(const problem *problem, buffer_spec *spec) {
    (void)problem;
    if (strncmp(spec->name, "scale_", strlen("scale_")) != 0) return;
    spec->start.low = LEAST_SCALE;
    spec->start.high = MOST_SCALE;
}

static work count_work(const problem *problem) {
    const double outputs = (double)problem_size(problem, "(batch * m) * n");
    return (work){2 * outputs * (double)problem_integer(problem, "k"), op_traffic(problem),
                  unit_of((tune_dtype)problem_integer(problem, "dtype"))};
}

/* The exact pass has factors that keep it exact. */
static void vary_reals(problem *problem, data_pass pass) {
    problem_put_real(problem, "alpha", pass == PASS_SIGNS ? -0.5 : 0.8125);
    if (problem_integer(problem, "reads_c"))
        problem_put_real(problem, "beta", pass == PASS_SIGNS ? 2 : -1.25);
}

static tolerance allowed_error(const problem *problem, const buffer_spec *output, data_pass pass) {
    const double scales = problem_integer(problem, "scales") ? MOST_SCALE * MOST_SCALE : 1;
    const sum_of_products sum = {
        .dtype = (tune_dtype)problem_integer(problem, "dtype"),
        .out_type = output->type,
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

const op gemm_op = {.operation = &gemm_operation,
                    .work = count_work,
                    .tolerance = allowed_error,
                    .choose_data = choose_data,
                    .vary_reals = vary_reals,
                    .time_cpu_loop = time_cpu_loop,
                    .vendor = &gemm_vendor,
                    .separable = {"batch", "m", "n"}};
