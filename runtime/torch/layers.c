/* The translators of products with scales, experts, gates or narrow types. Each declines whatever
 * PyTorch's own kernel would refuse, so that the error stays PyTorch's. */
#include "runtime/torch/matrices.h"

#include <string.h>

/* PyTorch's numbers, of c10::ScalarType and of ScalingType. */
enum { TORCH_F16 = 5, TORCH_F32 = 6, TORCH_BF16 = 15 };
enum { TORCH_PER_TENSOR = 0, TORCH_PER_ROW = 1, TORCH_1X128 = 4, TORCH_128X128 = 5 };

static tune_dtype type_asked_for(const operand *x) {
    if (x->kind != TUNE_OPERAND_INTEGER) return TUNE_AUTO;
    return x->integer == TORCH_F16    ? TUNE_F16
           : x->integer == TORCH_F32  ? TUNE_F32
           : x->integer == TORCH_BF16 ? TUNE_BF16
                                      : TUNE_AUTO;
}

/* Whether it lies as PyTorch's kernels need, with whole 16-byte units between its lines. */
static bool is_aligned(matrix x) {
    const int64_t unit = FULL_ALIGNMENT / (int64_t)type_bytes(x.operand->dtype);
    const matrix stored = x.down == 1 && x.across >= x.rows ? transposed(x) : x;
    return x.operand->alignment == FULL_ALIGNMENT && stored.across == 1 &&
           stored.down >= stored.columns && stored.down % unit == 0;
}

/* Passes the first two arguments, of an 8-bit `dtype`, and C. Their n and k are multiples of
 * `unit`. */
static bool pass_8_bit_product(translation *t, tune_dtype dtype, tune_dtype out_dtype,
                               const operand *out, int64_t unit) {
    const operand *a = &t->operands[0], *b = &t->operands[1];
    if (!is_tensor(a, 2) || !is_tensor(b, 2) || b->shape[0] % unit || b->shape[1] % unit ||
        (is_given(out) && !is_packed(out)))
        return decline(t, UNUSUAL_ARGUMENTS);
    if (a->dtype != dtype || out_dtype == TUNE_AUTO) return decline(t, UNUSUAL_TYPES);
    operand result = {.dtype = out_dtype, .rank = 2, .shape = {a->shape[0], b->shape[1]}};
    bool turned;
    pass_integer(t, "dtype", dtype);
    pass_integer(t, "out_dtype", out_dtype);
    return pass_destination(t, out, &result, &turned) &&
           pass_factors(t, matrix_of(a), matrix_of(b), true);
}

/* The arguments are a, b and out. */
bool translate_int_mm(translation *t) {
    if (t->operands[0].shape[0] <= 16) return decline(t, UNUSUAL_ARGUMENTS);
    return pass_8_bit_product(t, TUNE_I8, TUNE_I32, &t->operands[2], 8) && pose(t, &gemm_operation);
}

/* ---- Scaled products ---- */

typedef struct scaled_product {
    const operand *scale_a, *scale_b, *bias, *out_dtype, *out;
} scaled_product;

static bool is_one_value(const operand *x) {
    for (int i = 0; i < x->rank; i++)
        if (x->shape[i] > 1) return false;
    return true;
}

static tune_scales scales_by_shape(const operand *of_a, const operand *of_b) {
    if (is_one_value(of_a) && is_one_value(of_b)) return TUNE_TENSOR_SCALES;
    if (!is_tensor(of_a, 2) || !is_tensor(of_b, 2)) return TUNE_NO_SCALES;
    return of_a->shape[1] == 1 && of_b->shape[0] == 1 ? TUNE_ROW_SCALES : TUNE_BLOCK_SCALES;
}

/* PyTorch's block scales for B are k x n, and are padded unless 512 divides k. */
static bool translate_scaled(translation *t, scaled_product given, tune_scales scales) {
    const operand *a = &t->operands[0], *b = &t->operands[1];
    const tune_dtype out_dtype = type_asked_for(given.out_dtype);
    if (!pass_8_bit_product(t, TUNE_E4M3, out_dtype, given.out, 16)) return false;
    if (a->strides[1] != 1 || b->strides[0] != 1 || !is_aligned(matrix_of(a)) ||
        !is_aligned(matrix_of(b)))
        return decline(t, UNUSUAL_STRIDES);
    const bool has_blocks = scales == TUNE_BLOCK_SCALES;
    if (!scales || (has_blocks && (a->shape[1] % 512 || is_given(given.bias))))
        return decline(t, UNUSUAL_ARGUMENTS);
    if (out_dtype == TUNE_F32 && (is_given(given.bias) || scales == TUNE_ROW_SCALES))
        return decline(t, UNUSUAL_TYPES);
    operand scale_b = *given.scale_b;
    for (int i = 0; i < 2 && has_blocks; i++) {
        scale_b.shape[i] = given.scale_b->shape[1 - i];
        scale_b.strides[i] = given.scale_b->strides[1 - i];
    }
    pass_integer(t, "scales", scales);
    pass_tensor(t, "scale_a", given.scale_a);
    pass_tensor(t, "scale_b", given.scale_b);
    return pass_packed(t, "bias", given.bias, out_dtype, 1, &b->shape[1]) &&
           pose(t, &gemm_operation) && lies_as_posed(t, "scale_a", given.scale_a) &&
           lies_as_posed(t, "scale_b", &scale_b);
}

/* The arguments are a, b, scale_a, scale_b, bias, scale_result, out_dtype, use_fast_accum and out.
 */
bool translate_scaled_mm(translation *t) {
    const operand *x = t->operands;
    if (is_given(&x[5])) return decline(t, UNUSUAL_ARGUMENTS);
    return translate_scaled(t, (scaled_product){&x[2], &x[3], &x[4], &x[6], &x[8]},
                            scales_by_shape(&x[2], &x[3]));
}

static bool is_list_of(const operand *x, int64_t only) {
    return x->kind == TUNE_OPERAND_LIST && x->rank == 1 && x->shape[0] == only;
}

/* The arguments are a, b; the scale, recipe and swizzle of each; bias, out_dtype, contraction_dim,
 * use_fast_accum and out. */
bool translate_scaled_mm_v2(translation *t) {
    static const int64_t recipes[][2] = {
        [TUNE_TENSOR_SCALES] = {TORCH_PER_TENSOR, TORCH_PER_TENSOR},
        [TUNE_ROW_SCALES] = {TORCH_PER_ROW, TORCH_PER_ROW},
        [TUNE_BLOCK_SCALES] = {TORCH_1X128, TORCH_128X128}};
    const operand *x = t->operands;
    const tune_scales scales = scales_by_shape(&x[2], &x[5]);
    for (int i = 0; i < 2; i++) {
        const operand *recipe = &x[3 + 3 * i], *swizzle = recipe + 1;
        if (!is_list_of(recipe, recipes[scales][i]) || (swizzle->rank && !is_list_of(swizzle, 0)) ||
            x[10].rank)
            return decline(t, UNUSUAL_ARGUMENTS);
    }
    return translate_scaled(t, (scaled_product){&x[2], &x[5], &x[8], &x[9], &x[12]}, scales);
}

/* ---- Experts, gates and packed weights ---- */

/* A lone expert takes every row. */
static bool pass_experts(translation *t, int64_t experts, const operand *offsets) {
    if (experts > 1 && !is_given(offsets)) return decline(t, UNUSUAL_ARGUMENTS);
    pass_integer(t, "experts", experts);
    return experts == 1 || pass_packed(t, "offsets", offsets, TUNE_I32, 1, &experts);
}

/* B's batch is the experts. */
static bool pass_weights(translation *t, matrix a, matrix b, const operand *offsets) {
    const int64_t experts = b.batch;
    if (experts > 1) pass_integer(t, "stride_b", b.apart);
    b.batch = 1;
    return pass_experts(t, experts, offsets) && pass_factors(t, a, b, true);
}

/* The arguments are a, b, offsets, bias and out_dtype. PyTorch pads C's rows to 16 bytes. */
bool translate_grouped_mm(translation *t) {
    const operand *a = &t->operands[0], *b = &t->operands[1], *offsets = &t->operands[2],
                  *out_dtype = &t->operands[4];
    if (!is_tensor(a, 2) || !is_tensor(b, 3) || b->shape[0] == 1 || is_given(&t->operands[3]))
        return decline(t, UNUSUAL_ARGUMENTS);
    if (a->dtype > TUNE_BF16 || (is_given(out_dtype) && type_asked_for(out_dtype) != a->dtype))
        return decline(t, UNUSUAL_TYPES);
    if (!is_aligned(matrix_of(a)) || !is_aligned(matrix_of(b)) ||
        b->shape[2] * (int64_t)type_bytes(a->dtype) % FULL_ALIGNMENT)
        return decline(t, UNUSUAL_STRIDES);
    give_result(t, a->dtype, 2, (int64_t[]){a->shape[0], b->shape[2]});
    pass_result(t, "c");
    return pass_type(t, a->dtype) && pass_weights(t, matrix_of(a), matrix_of(b), offsets) &&
           pose(t, &gemm_operation);
}

/* The arguments of libtune.linear's operator. Those from B_SCALES on are for packed weights. */
enum { X, W, BIAS, OFFSETS, ACTIVATION, GATE, B_SCALES, B_OFFSETS, B_DTYPE, SCALE_GROUP, COLUMNS };

static bool pass_packed_weights(translation *t, matrix a, int64_t n) {
    const operand *x = t->operands;
    if (!is_row_major(a)) return decline(t, UNUSUAL_STRIDES);
    pass_integer(t, "m", a.rows);
    pass_integer(t, "n", n);
    pass_integer(t, "k", a.columns);
    pass_integer(t, "lda", a.rows > 1 ? a.down : a.columns);
    pass_integer(t, "b_dtype", x[B_DTYPE].integer);
    pass_integer(t, "scale_group", x[SCALE_GROUP].integer);
    pass_integer(t, "symmetric", !is_given(&x[B_OFFSETS]));
    pass_tensor(t, "a", &x[X]);
    pass_tensor(t, "b", &x[W]);
    pass_tensor(t, "b_scales", &x[B_SCALES]);
    if (is_given(&x[B_OFFSETS])) pass_tensor(t, "b_offsets", &x[B_OFFSETS]);
    return pass_experts(t, x[W].shape[0], &x[OFFSETS]) && pose(t, &gemm_operation) &&
           lies_as_posed(t, "b", &x[W]) && lies_as_posed(t, "b_scales", &x[B_SCALES]) &&
           (!is_given(&x[B_OFFSETS]) || lies_as_posed(t, "b_offsets", &x[B_OFFSETS]));
}

bool translate_linear_layer(translation *t) {
    const operand *x = t->operands;
    if (x[X].rank < 1 || (!is_tensor(&x[W], 2) && !is_tensor(&x[W], 3)))
        return decline(t, UNUSUAL_ARGUMENTS);
    const bool has_codes = is_given(&x[B_SCALES]), has_experts = is_given(&x[OFFSETS]);
    const matrix a = rows_of(&x[X]);
    matrix b = transposed(matrix_of(&x[W]));
    const int64_t columns = has_codes ? x[COLUMNS].integer : b.columns,
                  bias_shape[] = {b.batch, columns};
    const int halves = x[GATE].integer ? 2 : 1;
    if (columns % halves) return decline(t, UNUSUAL_ARGUMENTS);
    int64_t shape[TUNE_MOST_RANK];
    memcpy(shape, x[X].shape, sizeof shape);
    shape[x[X].rank - 1] = columns / halves;
    give_result(t, x[X].dtype, x[X].rank, shape);
    pass_result(t, "c");
    pass_integer(t, "activation", x[ACTIVATION].integer);
    pass_integer(t, "gate", halves - 1);
    if (!pass_type(t, x[X].dtype) ||
        !pass_packed(t, "bias", &x[BIAS], x[X].dtype, 1 + has_experts, bias_shape + !has_experts))
        return false;
    b.is_gated = halves == 2;
    if (has_codes) return pass_packed_weights(t, a, columns / halves);
    return pass_weights(t, a, b, &x[OFFSETS]) && pose(t, &gemm_operation);
}
