/* How conv1d is judged. */
#include "tuner/ops/sums.h"
#include "tuner/vendor/library.h"

#include <math.h>

static double terms_of(const problem *problem) {
    return (double)problem_size(problem, "group_cin * taps");
}

/* The floor of a filter is that of direct sums, which an FFT can pass. A group with one output
 * channel gains nothing from tensor cores. */
static work count_work(const problem *problem) {
    const double outputs = (double)problem_size(problem, "(batch * cout) * outputs");
    const arithmetic_unit unit = unit_of((tune_dtype)problem_integer(problem, "dtype"));
    return (work){2 * outputs * terms_of(problem), op_traffic(problem),
                  problem_size(problem, "group_cout") == 1 ? UNIT_F32 : unit};
}

/* A method that goes through an FFT or Winograd's transform is exact on no data, but its error is
 * far below one term. Our families use one only for filters. */
static tolerance allowed_error(const problem *problem, const buffer_spec *output, data_pass pass) {
    const sum_of_products sum = {.dtype = (tune_dtype)problem_integer(problem, "dtype"),
                                 .out_type = output->type,
                                 .activation =
                                     (tune_activation)problem_integer(problem, "activation"),
                                 .terms = terms_of(problem),
                                 .factor = 1,
                                 .added = (double)problem_integer(problem, "bias")};
    tolerance allowed = tolerance_of_sum(&sum, pass);
    const bool may_transform =
        problem_integer(problem, "fft") && problem_size(problem, "group_cin") == 1;
    if (pass == PASS_VENDOR || (pass == PASS_SIGNS && may_transform))
        allowed.absolute += 1e-5 * sqrt(sum.terms);
    return allowed;
}

const op conv1d_op = {.operation = &conv1d_operation,
                      .work = count_work,
                      .tolerance = allowed_error,
                      .vendor = &conv1d_vendor,
                      .separable = {"batch"}};
