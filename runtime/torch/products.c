/* The translators of matrix products. */
#include "runtime/torch/translation.h"

#include <string.h>

/* A batch of matrices, as it lies in memory. */
typedef struct matrix {
    const operand *operand;
    int64_t batch, rows, columns;
    int64_t apart, down, across; /* strides */
} matrix;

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

static matrix matrix_of(const operand *x) {
    const int last = x->rank - 1;
    matrix made = {
        x, 1, x->shape[last - 1], x->shape[last], 0, x->strides[last - 1], x->strides[last]};
    made.apart = folded_stride(x, last - 1, &made.batch);
    return made;
}

static matrix transposed(matrix x) {
    return (matrix){x.operand, x.batch, x.columns, x.rows, x.apart, x.across, x.down};
}

static bool is_row_major(matrix x) {
    return (x.across == 1 || x.columns == 1) && (x.down >= x.columns || x.rows == 1);
}

static bool is_readable(matrix x) {
    return x.apart >= 0 && (is_row_major(x) || is_row_major(transposed(x)));
}

static void pass_strides(translation *t, const char *leading, const char *apart, matrix x) {
    pass_integer(t, leading, x.rows > 1 ? x.down : x.columns);
    if (x.batch > 1) pass_integer(t, apart, x.apart);
}

static bool pass_type(translation *t, tune_dtype dtype) {
    if (dtype != TUNE_F32 && dtype != TUNE_F16 && dtype != TUNE_BF16 && dtype != TUNE_F64)
        return decline(t, UNUSUAL_TYPES);
    if (dtype == TUNE_F32 && t->flags & TUNE_FLAG_TF32_PRODUCTS) dtype = TUNE_TF32;
    if (dtype == TUNE_F32 && t->flags & TUNE_FLAG_F32X3_PRODUCTS) dtype = TUNE_F32X3;
    pass_integer(t, "dtype", dtype);
    return true;
}

/* A single row or column lies both ways. Then B counts as transposed only if it `is_weight`. */
static bool pass_factors(translation *t, matrix a, matrix b, bool is_weight) {
    if (a.columns != b.rows || a.batch != b.batch) return decline(t, UNUSUAL_ARGUMENTS);
    if (a.operand->dtype != b.operand->dtype) return decline(t, UNUSUAL_TYPES);
    if (!is_readable(a) || !is_readable(b)) return decline(t, UNUSUAL_STRIDES);
    const bool turns_a = !is_row_major(a),
               turns_b = is_weight ? is_row_major(transposed(b)) : !is_row_major(b);
    pass_integer(t, "m", a.rows);
    pass_integer(t, "n", b.columns);
    pass_integer(t, "k", a.columns);
    pass_integer(t, "batch", a.batch);
    pass_integer(t, "layout", (turns_a ? TUNE_TN : TUNE_NN) | (turns_b ? TUNE_NT : TUNE_NN));
    pass_strides(t, "lda", "stride_a", turns_a ? transposed(a) : a);
    pass_strides(t, "ldb", "stride_b", turns_b ? transposed(b) : b);
    pass_tensor(t, "a", a.operand);
    pass_tensor(t, "b", b.operand);
    return pass_type(t, a.operand->dtype);
}

/* ---- libtune.matmul and libtune.linear ---- */

/* The arguments are x, w, bias, is_linear and the activation. */
bool translate_product(translation *t) {
    const operand *x = &t->operands[0], *w = &t->operands[1];
    const bool is_linear = t->operands[3].integer;
    if (x->kind != TUNE_OPERAND_TENSOR || w->kind != TUNE_OPERAND_TENSOR || x->rank < 1 ||
        w->rank < 2 || (w->rank > 2 && is_linear))
        return decline(t, UNUSUAL_ARGUMENTS);
    const int last = x->rank - 1;
    matrix a = {x, 1, 1, x->shape[last], 0, 0, x->strides[last]};
    matrix b = is_linear ? transposed(matrix_of(w)) : matrix_of(w);
    a.down = folded_stride(x, last, &a.rows);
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
    return pass_factors(t, a, b, is_linear) &&
           pass_packed(t, "bias", &t->operands[2], x->dtype, 1, &b.columns) &&
           pose(t, &gemm_operation);
}

/* ---- PyTorch's operators ---- */

/* As PyTorch does, a factor with any other strides is copied. */
static matrix readable_matrix(translation *t, operand *x) {
    if (!is_readable(matrix_of(x))) use_copy(t, x);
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
    const bool is_plain = beta->integer == 1 && (ours.across == 1 || ours.columns == 1);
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

/* An `out` of another shape would be resized, and one that is column-major takes the transposed
 * product. */
static bool pass_destination(translation *t, const operand *out, operand *result, bool *turned) {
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

/* The arguments are (a, b, out), or with an addend (addend, a, b, beta, alpha, out). */
static bool translate_aten_product(translation *t, int rank, bool adds) {
    operand *first = &t->operands[adds], *second = first + 1;
    const operand *beta = &t->operands[3], *alpha = &t->operands[4];
    if (!is_tensor(first, rank) || !is_tensor(second, rank)) return decline(t, UNUSUAL_ARGUMENTS);
    const matrix a = readable_matrix(t, first), b = readable_matrix(t, second);
    operand result = *first;
    bool turned;
    result.shape[rank - 1] = b.columns;
    if (!pass_destination(t, &t->operands[adds ? 5 : 2], &result, &turned) ||
        !pass_factors(t, turned ? transposed(b) : a, turned ? transposed(a) : b, false))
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
