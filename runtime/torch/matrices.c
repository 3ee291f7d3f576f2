#include "runtime/torch/matrices.h"

#include <string.h>

/* The stride of one dimension that walks the first `count` of these, or -1 if there is none. */
static int64_t folded_stride(const operand *x, int count, int64_t *size) {
    int64_t step = 0;
    *size = 1;
    for (int i = count - 1; i >= 0; *size *= x->shape[i--]) {
        if (*size == 1) step = x->strides[i];
        if (x->shape[i] > 1 && x->strides[i] != step * *size) step = -1;
    }
    return step;
}

matrix matrix_of(const operand *x) {
    const int last = x->rank - 1;
    matrix made = {
        x, 1, x->shape[last - 1], x->shape[last], 0, x->strides[last - 1], x->strides[last], false};
    made.apart = folded_stride(x, last - 1, &made.batch);
    return made;
}

matrix rows_of(const operand *x) {
    const int last = x->rank - 1;
    matrix made = {x, 1, 1, x->shape[last], 0, 0, x->strides[last], false};
    made.down = folded_stride(x, last, &made.rows);
    return made;
}

matrix transposed(matrix x) {
    return (matrix){x.operand, x.batch, x.columns, x.rows, x.apart, x.across, x.down, false};
}

bool is_row_major(matrix x) {
    return (x.across == 1 || x.columns == 1) && (x.down >= x.columns || x.rows == 1);
}

bool is_readable(matrix x) {
    return x.apart >= 0 && (is_row_major(x) || is_row_major(transposed(x)));
}

static void pass_strides(translation *t, const char *leading, const char *apart, matrix x) {
    pass_integer(t, leading, x.rows > 1 ? x.down : x.columns);
    if (x.batch > 1) pass_integer(t, apart, x.apart);
}

bool pass_type(translation *t, tune_dtype dtype) {
    if (dtype != TUNE_F32 && dtype != TUNE_F16 && dtype != TUNE_BF16 && dtype != TUNE_F64 &&
        dtype != TUNE_C64 && dtype != TUNE_C128)
        return decline(t, UNUSUAL_TYPES);
    if (dtype == TUNE_F32 && t->flags & TUNE_FLAG_TF32_PRODUCTS) dtype = TUNE_TF32;
    if (dtype == TUNE_F32 && t->flags & TUNE_FLAG_F32X3_PRODUCTS) dtype = TUNE_F32X3;
    if (dtype == TUNE_C64 && t->flags & (TUNE_FLAG_TF32_PRODUCTS | TUNE_FLAG_F32X3_PRODUCTS))
        dtype = TUNE_C64X3;
    pass_integer(t, "dtype", dtype);
    return true;
}

bool pass_factors(translation *t, matrix a, matrix b, bool is_weight) {
    enum { PLAIN, TURNED, CONJUGATED };
    static const tune_layout layouts[3][3] = {
        {TUNE_NN, TUNE_NT, TUNE_NH}, {TUNE_TN, TUNE_TT, TUNE_TH}, {TUNE_HN, TUNE_HT, TUNE_HH}};
    if (a.columns != b.rows || a.batch != b.batch) return decline(t, UNUSUAL_ARGUMENTS);
    if (a.operand->dtype != b.operand->dtype) return decline(t, UNUSUAL_TYPES);
    if (!is_readable(a) || !is_readable(b)) return decline(t, UNUSUAL_STRIDES);
    const bool turns_b = is_weight ? is_row_major(transposed(b)) : !is_row_major(b);
    const int of_a = is_conjugated(t, a.operand) ? CONJUGATED : !is_row_major(a),
              of_b = is_conjugated(t, b.operand) ? CONJUGATED : turns_b;
    const matrix stored_a = of_a == PLAIN ? a : transposed(a),
                 stored_b = of_b == PLAIN ? b : transposed(b);
    if (!is_row_major(stored_a) || !is_row_major(stored_b)) return decline(t, UNUSUAL_STRIDES);
    t->conjugated &= ~(1U << a.operand->number | 1U << b.operand->number);
    pass_integer(t, "m", a.rows);
    pass_integer(t, "n", b.is_gated ? b.columns / 2 : b.columns);
    pass_integer(t, "k", a.columns);
    pass_integer(t, "batch", a.batch);
    pass_integer(t, "layout", layouts[of_a][of_b]);
    pass_strides(t, "lda", "stride_a", stored_a);
    pass_strides(t, "ldb", "stride_b", stored_b);
    pass_tensor(t, "a", a.operand);
    pass_tensor(t, "b", b.operand);
    return true;
}

/* An `out` of another shape would be resized. */
bool pass_destination(translation *t, const operand *out, operand *result, bool *turned) {
    give_result(t, result->dtype, result->rank, result->shape);
    memcpy(result->strides, t->route.strides, sizeof result->strides);
    *turned = false;
    if (!is_given(out)) {
        pass_result(t, "c");
        return true;
    }
    if (!is_tensor(out, result->rank) || out->dtype != result->dtype ||
        memcmp(out->shape, result->shape, sizeof out->shape) != 0)
        return decline(t, UNUSUAL_ARGUMENTS);
    const matrix c = matrix_of(out);
    if (!is_readable(c)) return decline(t, UNUSUAL_STRIDES);
    *result = *out;
    *turned = !is_row_major(c);
    t->route.out = out->number;
    pass_tensor(t, "c", out);
    pass_strides(t, "ldc", "stride_c", *turned ? transposed(c) : c);
    return true;
}
