#include "runtime/torch/translation.h"

#include "runtime/tensor.h"

#include <assert.h>
#include <string.h>

enum {
    OF_PRODUCTS = TUNE_FLAG_TF32_PRODUCTS | TUNE_FLAG_F32X3_PRODUCTS | TUNE_FLAG_DETERMINISTIC |
                  TUNE_FLAG_CUBLASLT | TUNE_FLAG_F16_ACCUMULATION | TUNE_FLAG_FULL_F16_REDUCTION |
                  TUNE_FLAG_FULL_BF16_REDUCTION,
    OF_CONVOLUTIONS = TUNE_FLAG_TF32_CONVOLUTIONS | TUNE_FLAG_ALLOW_FFT | TUNE_FLAG_DETERMINISTIC |
                      TUNE_FLAG_CUDNN_OFF | TUNE_FLAG_CUDNN_BENCHMARK |
                      TUNE_FLAG_CUDNN_DETERMINISTIC
};

const array_operator array_operators[] = {
    {"aten::mm", translate_mm, OF_PRODUCTS},
    {"aten::mm.out", translate_mm, OF_PRODUCTS},
    {"aten::addmm", translate_addmm, OF_PRODUCTS},
    {"aten::addmm.out", translate_addmm, OF_PRODUCTS},
    {"aten::bmm", translate_bmm, OF_PRODUCTS},
    {"aten::bmm.out", translate_bmm, OF_PRODUCTS},
    {"aten::baddbmm", translate_baddbmm, OF_PRODUCTS},
    {"aten::baddbmm.out", translate_baddbmm, OF_PRODUCTS},
    {"aten::_int_mm", translate_int_mm, 0},
    {"aten::_int_mm.out", translate_int_mm, 0},
    {"aten::_scaled_mm", translate_scaled_mm, 0},
    {"aten::_scaled_mm.out", translate_scaled_mm, 0},
    {"aten::_scaled_mm_v2", translate_scaled_mm_v2, 0},
    {"aten::_scaled_mm_v2.out", translate_scaled_mm_v2, 0},
    {"aten::_grouped_mm", translate_grouped_mm, OF_PRODUCTS},
    {"aten::convolution", translate_aten_convolution, OF_CONVOLUTIONS},
    {"aten::convolution_backward", translate_aten_convolution_backward, OF_CONVOLUTIONS},
    {"aten::sum.dim_IntList", translate_aten_sum, 0},
    {"aten::stft", translate_aten_stft, TUNE_FLAG_DETERMINISTIC | TUNE_FLAG_BACKWARD},
    {"aten::istft", translate_aten_istft, TUNE_FLAG_DETERMINISTIC | TUNE_FLAG_BACKWARD},
    {"libtune::product", translate_product, OF_PRODUCTS},
    {"libtune::layer", translate_linear_layer, OF_PRODUCTS},
    {"libtune::convolution", translate_convolution, OF_CONVOLUTIONS},
    {"libtune::convolution_gradient", translate_convolution_gradient, OF_CONVOLUTIONS},
    {"libtune::resampling", translate_resampling, 0},
    {"libtune::spectrogram", translate_spectrogram, 0},
    {"libtune::transform", translate_transform, 0},
    {0}};

const char *tune_route_operator(size_t number) {
    return number < COUNT_OF(array_operators) ? array_operators[number].name : NULL;
}

bool is_none_of_ours(int64_t number, tune_outcome outcome) {
    return outcome == TUNE_OUTCOME_UNSUPPORTED &&
           array_operators[number].translate == translate_aten_sum;
}

/* ---- Reading words ---- */

typedef struct reader {
    const int64_t *next, *end;
    bool ok;
} reader;

static int64_t take(reader *words, int64_t low, int64_t high) {
    words->ok =
        words->ok && words->next < words->end && *words->next >= low && *words->next <= high;
    return words->ok ? *words->next++ : low;
}

static void read_operand(reader *words, translation *t, operand *x) {
    x->kind = (tune_operand_kind)take(words, TUNE_OPERAND_NONE, TUNE_OPERAND_CONJUGATE);
    if (x->kind == TUNE_OPERAND_CONJUGATE) {
        t->conjugated |= 1U << x->number;
        x->kind = TUNE_OPERAND_TENSOR;
    }
    if (x->kind == TUNE_OPERAND_INTEGER || x->kind == TUNE_OPERAND_REAL)
        x->integer = take(words, INT64_MIN, INT64_MAX);
    if (x->kind == TUNE_OPERAND_TENSOR) {
        x->dtype = (tune_dtype)take(words, TUNE_AUTO, TYPE_COUNT - 1);
        x->alignment = (int)take(words, 1, FULL_ALIGNMENT);
    }
    if (x->kind < TUNE_OPERAND_LIST) return;
    x->rank = (int)take(words, 0, TUNE_MOST_RANK);
    for (int i = 0; i < x->rank; i++) x->shape[i] = take(words, INT64_MIN, INT64_MAX);
    for (int i = 0; i < x->rank && x->kind == TUNE_OPERAND_TENSOR; i++)
        x->strides[i] = take(words, INT64_MIN, INT64_MAX);
}

/* Afterwards no translator meets an empty tensor, or one whose sizes or strides overflow. */
static bool is_ordinary(translation *t, const operand *x) {
    double elements = 1, reach = 0;
    if (x->kind == TUNE_OPERAND_OTHER)
        return decline(t, "an argument is no plain tensor of this GPU, or needs a gradient");
    if (x->kind != TUNE_OPERAND_TENSOR) return true;
    for (int i = 0; i < x->rank; i++) {
        if (x->shape[i] <= 0) return decline(t, "a tensor is empty");
        if (x->strides[i] < 0 && x->shape[i] > 1) return decline(t, UNUSUAL_STRIDES);
        elements *= (double)x->shape[i];
        reach += (double)x->shape[i] * (double)x->strides[i];
    }
    if (elements > 0x1p48 || reach > 0x1p48) return decline(t, UNUSUAL_ARGUMENTS);
    return x->dtype != TUNE_AUTO || decline(t, UNUSUAL_TYPES);
}

bool translate(const int64_t *words, size_t count, translation *t, error *error) {
    reader reader = {words, words + count, true};
    memset(t, 0, sizeof *t);
    t->array_operator = &array_operators[take(&reader, 0, COUNT_OF(array_operators) - 2)];
    t->device = (int)take(&reader, 0, INT32_MAX);
    t->flags = (unsigned)take(&reader, 0, INT32_MAX);
    t->route.out = t->route.addend = t->route.stamped = -1;
    while (reader.ok && reader.next < reader.end && t->operand_count < TUNE_MOST_OPERANDS) {
        t->operands[t->operand_count].number = t->operand_count;
        read_operand(&reader, t, &t->operands[t->operand_count++]);
    }
    if (!reader.ok || reader.next < reader.end) return refuse(error, "a call's words are damaged");
    for (int i = 0; i < t->operand_count; i++)
        if (!is_ordinary(t, &t->operands[i])) return true;
    const bool translated = t->array_operator->translate(t);
    assert(translated == !t->refusal);
    (void)translated;
    return true;
}

/* ---- Steps ---- */

static void pack_strides(int rank, const int64_t *shape, int64_t *strides) {
    for (int64_t i = rank - 1, step = 1; i >= 0; step *= shape[i--]) strides[i] = step;
}

bool is_packed(const operand *x) {
    int64_t packed[TUNE_MOST_RANK];
    pack_strides(x->rank, x->shape, packed);
    for (int i = 0; i < x->rank; i++)
        if (x->shape[i] > 1 && x->strides[i] != packed[i]) return false;
    return true;
}

void use_copy(translation *t, operand *x) {
    t->route.copies |= 1U << x->number;
    t->conjugated &= ~(1U << x->number);
    x->alignment = FULL_ALIGNMENT;
    pack_strides(x->rank, x->shape, x->strides);
}

static void pass(translation *t, tune_argument argument, int source) {
    assert(t->count < MOST_TRANSLATED);
    t->sources[t->count] = (int8_t)source;
    t->arguments[t->count++] = argument;
}

void pass_integer(translation *t, const char *name, int64_t value) {
    pass(t, tune_integer(name, value), FROM_WORDS);
}

void pass_real(translation *t, const char *name, double value) {
    pass(t, tune_real(name, value), FROM_WORDS);
}

/* A real's class stands in for it until the launch. */
bool pass_scalar(translation *t, const char *name, const operand *x) {
    const bool is_real = x->kind == TUNE_OPERAND_REAL && x->integer != TUNE_BEYOND_F32;
    if (!is_real && x->kind != TUNE_OPERAND_INTEGER) return decline(t, UNUSUAL_ARGUMENTS);
    pass(t, tune_real(name, (double)x->integer), is_real ? x->number : FROM_WORDS);
    return true;
}

/* And a tensor's alignment stands in for its address. */
void pass_tensor(translation *t, const char *name, const operand *x) {
    pass(t, tune_buffer(name, (const void *)(uintptr_t)x->alignment), x->number);
}

void pass_result(translation *t, const char *name) {
    pass(t, tune_buffer(name, (const void *)FULL_ALIGNMENT), FROM_RESULT);
}

void pass_second_result(translation *t, const char *name, int64_t length) {
    assert(t->operand_count <= TUNE_SECOND_RESULT);
    pass(t, tune_buffer(name, (const void *)FULL_ALIGNMENT), TUNE_SECOND_RESULT);
    t->route.second_length = length;
}

bool pass_packed(translation *t, const char *name, const operand *x, tune_dtype dtype, int rank,
                 const int64_t *shape) {
    if (!is_given(x)) return true;
    if (!is_tensor(x, rank) || memcmp(x->shape, shape, (size_t)rank * sizeof *shape) != 0)
        return decline(t, UNUSUAL_ARGUMENTS);
    if (x->dtype != dtype) return decline(t, UNUSUAL_TYPES);
    if (!is_packed(x)) return decline(t, UNUSUAL_STRIDES);
    pass_tensor(t, name, x);
    return true;
}

bool pose(translation *t, const operation *operation) {
    const call call = translation_call(t);
    error why;
    return (!t->conjugated && problem_start(&t->problem, operation->name, &why) &&
            call_complete(&call, &t->problem, &why)) ||
           decline(t, UNUSUAL_ARGUMENTS);
}

bool lies_as_posed(translation *t, const char *name, const operand *x) {
    const tensor posed = problem_tensor(&t->problem, name);
    const tune_tensor wanted = tensor_describe(&posed);
    if (x->kind != TUNE_OPERAND_TENSOR || x->dtype != posed.type) return decline(t, UNUSUAL_TYPES);
    for (int i = 0, j = 0;; i++, j++) {
        while (i < x->rank && x->shape[i] == 1) i++;
        while (j < wanted.rank && wanted.shape[j] == 1) j++;
        if (i == x->rank && j == wanted.rank) return true;
        if (i == x->rank || j == wanted.rank || x->shape[i] != wanted.shape[j])
            return decline(t, UNUSUAL_ARGUMENTS);
        if (x->strides[i] != wanted.strides[j]) return decline(t, UNUSUAL_STRIDES);
    }
}

void give_result(translation *t, tune_dtype dtype, int rank, const int64_t *shape) {
    t->route.dtype = dtype;
    t->route.rank = rank;
    memcpy(t->route.shape, shape, (size_t)rank * sizeof *shape);
    pack_strides(rank, shape, t->route.strides);
}
