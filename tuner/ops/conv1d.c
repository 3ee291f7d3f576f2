/* How conv1d is judged. */
#include "tuner/ops/sums.h"
#include "tuner/vendor/library.h"

#include <math.h>
#include <string.h>

/* A transposed layer puts its filter at each input, and a plain one at each output. */
static double filter_places(const problem *problem) {
    return (double)problem_size(
        problem, problem_integer(problem, "transposed") ? "batch * length" : "batch * outputs");
}

static bool has_complex_taps(const problem *problem) {
    return problem_integer(problem, "dtype") == TUNE_C64 && !problem_integer(problem, "w_dtype");
}

/* The most terms in an element of this output. Where a filter is spread over the result or the
 * signal has inserted zeros, an element meets only the taps of its own phase. */
static double terms_of(const problem *problem, const char *output) {
    if (strcmp(output, "dbias") == 0) return (double)problem_size(problem, "batch * outputs");
    if (strcmp(output, "dw") == 0) return filter_places(problem);
    const bool is_gradient = strcmp(output, "dx") == 0;
    const int64_t taps = problem_integer(problem, "taps"),
                  stride = problem_integer(problem, "stride");
    int64_t period = 1;
    if (is_gradient != problem_integer(problem, "transposed"))
        while (period * problem_integer(problem, "dilation") % stride) period++;
    while (period * problem_integer(problem, "dilation") % problem_integer(problem, "up")) period++;
    const int64_t met = (has_complex_taps(problem) ? 2 : 1) * ((taps + period - 1) / period);
    return (double)(met * problem_size(problem, is_gradient ? "group_cout" : "group_cin"));
}

/* Tensor cores gain nothing where a group's results are a single row. */
static bool suits_tensor_cores(const problem *problem) {
    const int64_t direction = problem_integer(problem, "direction");
    const bool is_usual = direction == TUNE_FORWARD && !problem_integer(problem, "transposed");
    return problem_size(problem, is_usual ? "group_cout" : "max(group_cin, group_cout)") > 1;
}

/* Every direction but the bias's gradient has the same products. The floor of a filter is that of
 * direct sums, which an FFT can pass. */
static work count_work(const problem *problem) {
    if (problem_integer(problem, "direction") == TUNE_BIAS_GRAD)
        return (work){(double)problem_size(problem, "(batch * cout) * outputs"),
                      op_traffic(problem), UNIT_F32};
    const double weights = (double)problem_size(problem, "(cout * group_cin) * taps");
    const double real_products = has_complex_taps(problem)                       ? 4
                                 : problem_integer(problem, "dtype") == TUNE_C64 ? 2
                                                                                 : 1;
    const arithmetic_unit unit = unit_of((tune_dtype)problem_integer(problem, "dtype"));
    return (work){2 * real_products * weights * filter_places(problem) /
                      (double)problem_integer(problem, "up"),
                  op_traffic(problem), suits_tensor_cores(problem) ? unit : UNIT_F32};
}

/* The exact pass has a slope that keeps it exact. */
static void vary_reals(problem *problem, data_pass pass) {
    if (problem_integer(problem, "activation") == TUNE_LEAKY_RELU)
        problem_put_real(problem, "slope", pass == PASS_SIGNS ? -0.5 : 0.3125);
}

/* A method that goes through an FFT or Winograd's transform is exact on no data, but its error is
 * far below one term. Our families use one only for filters. */
static tolerance allowed_error(const problem *problem, const buffer_spec *output, data_pass pass) {
    const tune_activation activation = (tune_activation)problem_integer(problem, "activation");
    const int64_t direction = problem_integer(problem, "direction");
    const double steepness =
        activation == TUNE_LEAKY_RELU ? fmax(1, fabs(problem_field(problem, "slope")->real)) : 1;
    const int64_t added = direction == TUNE_FORWARD ? problem_size(problem, "bias + residual") : 0;
    const sum_of_products sum = {.dtype =
                                     real_type_of((tune_dtype)problem_integer(problem, "dtype")),
                                 .out_type = output->type,
                                 .activation = activation,
                                 .terms = terms_of(problem, output->name),
                                 .factor = steepness,
                                 .added = steepness * (double)added};
    tolerance allowed = tolerance_of_sum(&sum, pass);
    const bool may_transform =
        problem_integer(problem, "fft") && direction <= TUNE_INPUT_GRAD &&
        problem_size(problem, direction == TUNE_FORWARD ? "group_cin" : "group_cout") == 1;
    if (pass == PASS_VENDOR || (pass == PASS_SIGNS && may_transform))
        allowed.absolute += 1e-5 * sqrt(sum.terms);
    return allowed;
}

const op conv1d_op = {.operation = &conv1d_operation,
                      .work = count_work,
                      .tolerance = allowed_error,
                      .vary_reals = vary_reals,
                      .vendor = &conv1d_vendor,
                      .separable = {"batch"}};
