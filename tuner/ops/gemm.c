/* How GEMM is judged. */
#include "tuner/base/process.h"
#include "tuner/ops/sums.h"
#include "tuner/vendor/library.h"

#include <math.h>
#include <string.h>

/* Scales lie between these, which are powers of two so that the exact pass stays exact. */
#define LEAST_SCALE 0.5
#define MOST_SCALE 2.0

#define LARGEST_I8 127.0

static bool is_of_a_layer(const problem *problem) {
    return problem_size(problem, "(experts + gate) + b_dtype") > 1 ||
           problem_integer(problem, "scales") == TUNE_BLOCK_SCALES;
}

/* Rows go to experts at random. In the exact pass, a few take nearly all, and others none. */
static void make_offsets(const buffer_spec *spec, data_pass pass, double *values) {
    const int64_t experts = spec->columns, rows = (int64_t)spec->start.high;
    uint64_t state = 1;
    memset(values, 0, (size_t)experts * sizeof *values);
    for (int64_t row = 0; row < rows; row++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const int64_t any = (int64_t)(state >> 33) % experts;
        values[pass == PASS_SIGNS && row % 16 ? experts / 2
               : pass == PASS_SIGNS           ? any / 3 * 3
                                              : any]++;
    }
    for (int64_t i = 1; i < experts; i++) values[i] += values[i - 1];
}

static void start_between(buffer_spec *spec, double low, double high) {
    spec->start.low = low;
    spec->start.high = high;
}

/* Every factor in a product is then about as large as a plain one, once it is scaled. In the exact
 * pass a buffer has only its two ends, so the two words of packed codes differ in every place. */
static void choose_data(const problem *problem, buffer_spec *spec) {
    const double codes = problem_integer(problem, "b_dtype") == TUNE_B_I8 ? 256 : 16;
    const double unit = problem_integer(problem, "dtype") == TUNE_I8 ? 1 / (LARGEST_I8 + 1) : 1;
    if (strncmp(spec->name, "scale_", strlen("scale_")) == 0)
        start_between(spec, unit * LEAST_SCALE, unit * MOST_SCALE);
    if (spec->type == TUNE_I8) start_between(spec, -LARGEST_I8, LARGEST_I8);
    if (spec->type == TUNE_U32) start_between(spec, 0x0123a5c7, 0xfedc4b68);
    if (strcmp(spec->name, "b_scales") == 0) start_between(spec, -1 / codes, 1 / codes);
    if (strcmp(spec->name, "b_offsets") == 0) start_between(spec, 1, codes - 1);
    if (strcmp(spec->name, "offsets") != 0) return;
    spec->start.kind = START_MADE;
    spec->start.make = make_offsets;
    spec->start.high = (double)problem_integer(problem, "m");
}

/* An expert that no row goes to is not read. */
static work count_work(const problem *problem) {
    const tune_dtype dtype = (tune_dtype)problem_integer(problem, "dtype");
    const double experts = (double)problem_integer(problem, "experts"), parts = types[dtype].parts;
    const double outputs = (double)problem_size(problem, "(batch * m) * b_columns");
    const tensor b = problem_tensor(problem, "b");
    const double unused = experts * pow(1 - 1 / experts, (double)problem_integer(problem, "m"));
    return (work){2 * parts * parts * outputs * (double)problem_integer(problem, "k"),
                  op_traffic(problem) -
                      unused * (double)(b.rows * b.columns) * (double)type_bytes(b.type),
                  unit_of(dtype)};
}

/* The exact pass has factors that keep it exact. */
static void vary_reals(problem *problem, data_pass pass) {
    if (problem_tensor(problem, "c").type == TUNE_I32) return;
    const double unit =
        problem_integer(problem, "dtype") == TUNE_I8 && !problem_integer(problem, "scales")
            ? 0x1p-14
            : 1;
    problem_put_real(problem, "alpha", unit * (pass == PASS_SIGNS ? -0.5 : 0.8125));
    if (problem_integer(problem, "reads_c"))
        problem_put_real(problem, "beta", pass == PASS_SIGNS ? 2 : -1.25);
}

/* A sum is below five times its typical size. A gate multiplies each half's error by the other
 * half, and sums of integers are rounded once when they become floats. A baseline for a layer may
 * round its sums before their epilogue. */
static tolerance allowed_error(const problem *problem, const buffer_spec *output, data_pass pass) {
    if (output->type == TUNE_I32) return (tolerance){.exact = true};
    const tune_dtype dtype = (tune_dtype)problem_integer(problem, "dtype");
    const double scales = problem_integer(problem, "scales") ? MOST_SCALE * MOST_SCALE
                          : dtype == TUNE_I8                 ? LARGEST_I8 * LARGEST_I8
                                                             : 1;
    const bool rounds_sums = pass == PASS_VENDOR && is_of_a_layer(problem);
    const sum_of_products sum = {
        .dtype = real_type_of(dtype),
        .out_type = output->type,
        .activation = (tune_activation)problem_integer(problem, "activation"),
        .terms = (double)(problem_integer(problem, "k") * types[dtype].parts),
        .factor = fabs(problem_field(problem, "alpha")->real) * scales,
        .added = fabs(problem_field(problem, "beta")->real) +
                 (double)(problem_size(problem, "bias + residual") + rounds_sums)};
    const double largest = 5 * sum.factor * sqrt(sum.terms) + sum.added,
                 u = dtype == TUNE_F64 ? 0x1p-53 : 0x1p-24;
    tolerance allowed = tolerance_of_sum(&sum, pass);
    if (dtype == TUNE_I8) allowed.absolute += 4 * u * largest;
    if (problem_integer(problem, "gate"))
        allowed.absolute =
            (allowed.absolute + 2 * u * largest) * (pass == PASS_SIGNS ? largest : 1 + largest / 2);
    return allowed;
}

/* It takes one row of A again and again, which would be in the cache anyway. */
static bool time_cpu_loop(const problem *problem, double *time_us, double *share) {
    const int64_t rows = problem_integer(problem, "m") * problem_integer(problem, "batch");
    const int64_t n = problem_integer(problem, "n"), k = problem_integer(problem, "k");
    if (problem_integer(problem, "dtype") != TUNE_F32 || is_of_a_layer(problem) || n * k > 1 << 27)
        return false;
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

/* The gradient of a layer's weights sums over the tokens. */
static const char *varying_size(const problem *problem) {
    const bool is_tn = problem_integer(problem, "layout") == TUNE_TN;
    return is_tn && problem_integer(problem, "batch") == 1 ? "k" : NULL;
}

const op gemm_op = {.operation = &gemm_operation,
                    .work = count_work,
                    .tolerance = allowed_error,
                    .choose_data = choose_data,
                    .vary_reals = vary_reals,
                    .time_cpu_loop = time_cpu_loop,
                    .vendor = &gemm_vendor,
                    .separable = {"batch", "m", "n"},
                    .is_inseparable = is_of_a_layer,
                    .varying_size = varying_size};
