#include "tuner/ops/sums.h"

#include <math.h>

/* Partial sums grow like sqrt(k) / 3. Rounding each of k of them to nearest gives an error with a
 * deviation near k * u / 10, and several times that where a sum wanders far. */
static double summing_error(tune_dtype dtype, double k) {
    const double u = 0x1p-24, nearest = 4 * k * u;
    /* Tensor cores round towards zero, once in 8 or 16 terms, and those errors add up. */
    const double towards_zero = nearest + k * sqrt(k) * u / 2;
    switch (dtype) {
    case TUNE_I8: return 0;
    case TUNE_F32: return nearest;         /* TF32 inputs would give 1,500 * sqrt(k) * u */
    case TUNE_F64: return 8 * k * 0x1p-53; /* the reference is no better */
    case TUNE_F32X3: return nearest + 24 * sqrt(k) * u;     /* a product loses its lowest bits */
    case TUNE_TF32: return towards_zero + sqrt(k) * 0x1p-8; /* an input keeps 11 bits */
    case TUNE_E4M3: return nearest + sqrt(k) * 0x1p-9;      /* a step's sum keeps about 14 */
    default: return towards_zero;
    }
}

/* Sums of +1 and -1 are exact, and so is all that follows but a curved activation. No activation's
 * slope reaches 1.2. */
tolerance tolerance_of_sum(const sum_of_products *sum, data_pass pass) {
    const double u = sum->dtype == TUNE_F64 ? 0x1p-52 : 0x1p-24,
                 curved = sum->activation > TUNE_RELU && sum->activation != TUNE_LEAKY_RELU;
    tolerance allowed = {
        .relative = curved * 8 * u, .absolute = curved * 32 * u, .exact = pass == PASS_SIGNS};
    if (allowed.exact) return allowed;
    allowed.relative += types[sum->out_type].roundoff + 2 * u;
    allowed.absolute += (1 + 0.2 * curved) * (sum->factor * summing_error(sum->dtype, sum->terms) +
                                              4 * sum->added * u) +
                        (sum->out_type == TUNE_F16 ? 0x1p-25 : 0);
    if (pass == PASS_VENDOR && (sum->activation || sum->added > 0))
        allowed.absolute +=
            2 * types[sum->out_type].roundoff * (2 * sum->factor * sqrt(sum->terms) + sum->added) +
            curved * 0x1p-8; /* it may use the fast, rough tanh */
    return allowed;
}

tune_dtype real_type_of(tune_dtype dtype) {
    return dtype == TUNE_C64X3 ? TUNE_F32X3 : types[dtype].parts == 2 ? types[dtype].part : dtype;
}

arithmetic_unit unit_of(tune_dtype dtype) {
    switch (real_type_of(dtype)) {
    case TUNE_F16: return UNIT_TENSOR_16;
    case TUNE_BF16: return UNIT_BF16;
    case TUNE_I8:
    case TUNE_E4M3: return UNIT_TENSOR_8;
    case TUNE_TF32: return UNIT_TF32;
    case TUNE_F32X3: return UNIT_F32X3;
    case TUNE_F64: return UNIT_F64;
    default: return UNIT_F32;
    }
}
