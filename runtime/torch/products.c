/* The translators of matrix products. */
#include "runtime/torch/matrices.h"

#include <string.h>

/* ---- libtune.matmul and libtune.linear ---- */

/* The arguments are x, w, bias, is_linear and the activation. */
bool translate_product(translation *t) {
    const operand *x = &t->operands[0], *w = &t->operands[1];
    const bool is_linear = t->operands[3].integer;
    if (x->kind != TUNE_OPERAND_TENSOR || w->kind != TUNE_OPERAND_TENSOR || x->rank < 1 ||
        w->rank < 2 || (w->rank > 2 && is_linear))
        return decline(t, UNUSUAL_ARGUMENTS);
    const int last = x->rank - 1;
    matrix a = rows_of(x), b = is_linear ? transposed(matrix_of(w)) : matrix_of(w);
    if (w->rank > 2 || a.down < 0) {
        const size_t batch_bytes = (size_t)(w->rank - 2) * sizeof *w->shape;
        if (x->rank < 3 || (w->rank > 2 && w->rank != x->rank) ||
            memcmp(x->shape, w->shape, batch_bytes) != 0)
            return decline(t, UNUSUAL_ARGUMENTS);
        a = matrix_of(x);
        b.batch = a.batch;
    }
    int64_t shape[TUNE_MOST_RANK];
    memcpy(shape, x->shape, sizeof shape);
    shape[last] = b.columns;
    give_result(t, x->dtype, x->rank, shape);
    pass_result(t, "c");
    pass_integer(t, "activation", t->operands[4].integer);
    return pass_type(t, x->dtype) && pass_factors(t, a, b, is_linear) &&
           pass_packed(t, "bias", &t->operands[2], x->dtype, 1, &b.columns) &&
           pose(t, &gemm_operation);
}

/* ---- PyTorch's operators ---- */

/* As PyTorch does, a factor with any other strides is copied. So is a lazy conjugate, unless the
 * product, which may be `turned`, reads it transposed. */
static matrix readable_matrix(translation *t, operand *x, bool turned) {
    const matrix given = matrix_of(x);
    if (!is_readable(given) ||
        (is_conjugated(t, x) && !is_row_major(turned ? given : transposed(given))))
        use_copy(t, x);
    return matrix_of(x);
}

/* Gives `x` the result's shape, with strides of 0 where it repeats. */
static bool broadcast(const operand *x, const operand *result, operand *wide) {
    const int missing = result->rank - x->rank;
    if (x->kind != TUNE_OPERAND_TENSOR || missing < 0) return false;
    *wide = *result;
    wide->number = x->number;
    wide->alignment = x->alignment;
    for (int i = 0; i < result->rank; i++) {
        const int64_t size = i < missing ? 1 : x->shape[i - missing];
        if (size != 1 && size != result->shape[i]) return false;
        wide->strides[i] = size == 1 ? 0 : x->strides[i - missing];
    }
    return true;
}

/* The kernels add a row as a bias, or a matrix that lies like C as a residual. Anything else is
 * copied into C first, as in PyTorch. */
static bool pass_addend(translation *t, const operand *x, const operand *beta,
                        const operand *result, bool turned) {
    operand wide;
    if (!broadcast(x, result, &wide)) return decline(t, UNUSUAL_ARGUMENTS);
    if (x->dtype != result->dtype) return decline(t, UNUSUAL_TYPES);
    const matrix ours = turned ? transposed(matrix_of(&wide)) : matrix_of(&wide),
                 c = turned ? transposed(matrix_of(result)) : matrix_of(result);
    const bool is_plain =
        beta->integer == 1 && (ours.across == 1 || ours.columns == 1) && !is_conjugated(t, x);
    t->conjugated &= ~(1U << x->number);
    if (is_plain && ours.down == 0 && ours.apart == 0) {
        pass_tensor(t, "bias", x);
    } else if (is_plain && (ours.down == c.down || c.rows == 1) &&
               (ours.apart == c.apart || c.batch == 1)) {
        pass_tensor(t, "residual", x);
    } else {
        if (beta->integer != 0) t->route.addend = x->number;
        return pass_scalar(t, "beta", beta);
    }
    return true;
}

/* The arguments are (a, b, out), or with an addend (addend, a, b, beta, alpha, out). */
static bool translate_aten_product(translation *t, int rank, bool adds) {
    operand *first = &t->operands[adds], *second = first + 1;
    const operand *beta = &t->operands[3], *alpha = &t->operands[4];
    if (!is_tensor(first, rank) || !is_tensor(second, rank)) return decline(t, UNUSUAL_ARGUMENTS);
    operand result = *first;
    bool turned;
    result.shape[rank - 1] = second->shape[rank - 1];
    if (!pass_type(t, first->dtype) ||
        !pass_destination(t, &t->operands[adds ? 5 : 2], &result, &turned))
        return false;
    const matrix a = readable_matrix(t, first, turned), b = readable_matrix(t, second, turned);
    if (!pass_factors(t, turned ? transposed(b) : a, turned ? transposed(a) : b, false))
        return false;
    /* With alpha = 0, a NaN in A or B must not reach the result. */
    if (adds && alpha->integer == 0) return decline(t, UNUSUAL_ARGUMENTS);
    if (adds && (!pass_scalar(t, "alpha", alpha) ||
                 !pass_addend(t, &t->operands[0], beta, &result, turned)))
        return false;
    return pose(t, &gemm_operation);
}

bool translate_mm(translation *t) { return translate_aten_product(t, 2, false); }
bool translate_addmm(translation *t) { return translate_aten_product(t, 2, true); }
bool translate_bmm(translation *t) { return translate_aten_product(t, 3, false); }
bool translate_baddbmm(translation *t) { return translate_aten_product(t, 3, true); }
