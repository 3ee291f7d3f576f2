/* Turns a call of an array library's operator into a call of ours. Each operator has a translator,
 * which is built from the steps here. A step that returns false has given the reason. */
#pragma once

#include "runtime/call.h"
#include "runtime/torch/route.h"

enum { MOST_TRANSLATED = 32, FROM_WORDS = -1, FROM_RESULT = -2 };

/* An argument, read from a call's words. A list's integers are its shape. */
typedef struct operand {
    tune_operand_kind kind;
    int number;      /* among the arguments */
    int64_t integer; /* or a real's class */
    tune_dtype dtype;
    int alignment, rank;
    int64_t shape[TUNE_MOST_RANK], strides[TUNE_MOST_RANK];
} operand;

typedef struct translation {
    const struct array_operator *array_operator;
    int device;
    unsigned flags;
    int operand_count;
    operand operands[TUNE_MOST_OPERANDS]; /* those past the count are of the kind NONE */
    unsigned conjugated; /* a bit for each lazy conjugate that no step has seen to */

    const char *refusal; /* why no kernel takes the call */
    size_t count;
    tune_argument arguments[MOST_TRANSLATED];
    int8_t sources[MOST_TRANSLATED]; /* the operand that has each one's value at a launch */
    problem problem;
    tune_route route;
} translation;

typedef bool translator(translation *t);

typedef struct array_operator {
    const char *name;
    translator *translate;
    unsigned flags; /* those that it reads */
} array_operator;

/* Most sums are no layer's gradient, so those that are declined go uncounted and unrecorded. */
bool is_none_of_ours(int64_t number, tune_outcome outcome);

/* Ends with a NULL name. */
extern const array_operator array_operators[];

translator translate_mm, translate_addmm, translate_bmm, translate_baddbmm, translate_product,
    translate_int_mm, translate_scaled_mm, translate_scaled_mm_v2, translate_grouped_mm,
    translate_linear_layer, translate_aten_convolution, translate_aten_convolution_backward,
    translate_aten_sum, translate_convolution, translate_convolution_gradient, translate_aten_stft,
    translate_aten_istft, translate_spectrogram, translate_transform, translate_resampling;

/* Fails if the words are damaged. Otherwise it leaves a refusal, or a problem and a route. */
bool translate(const int64_t *words, size_t count, translation *t, error *error);

static inline call translation_call(const translation *t) {
    return (call){NULL, NULL, t->arguments, t->count};
}

/* ---- Steps ---- */

static inline bool decline(translation *t, const char *reason) {
    t->refusal = reason;
    return false;
}

#define UNUSUAL_TYPES "no kernel takes its types"
#define UNUSUAL_ARGUMENTS "no kernel takes its arguments"
#define UNUSUAL_STRIDES "no kernel takes its strides"

static inline bool is_given(const operand *x) { return x->kind != TUNE_OPERAND_NONE; }

static inline bool is_tensor(const operand *x, int rank) {
    return x->kind == TUNE_OPERAND_TENSOR && x->rank == rank;
}

static inline bool is_conjugated(const translation *t, const operand *x) {
    return t->conjugated >> x->number & 1;
}

bool is_packed(const operand *x);

/* Has the caller pass a contiguous copy, and changes the operand to match. */
void use_copy(translation *t, operand *x);

void pass_integer(translation *t, const char *name, int64_t value);
void pass_real(translation *t, const char *name, double value);
bool pass_scalar(translation *t, const char *name, const operand *x);
void pass_tensor(translation *t, const char *name, const operand *x);
void pass_result(translation *t, const char *name);
void pass_second_result(translation *t, const char *name, int64_t length);

/* For a tensor that may be absent, and must otherwise be contiguous with this type and shape. */
bool pass_packed(translation *t, const char *name, const operand *x, tune_dtype dtype, int rank,
                 const int64_t *shape);

/* Works out the problem of what has been passed. */
bool pose(translation *t, const operation *operation);

/* After `pose`, checks that `x` has the type, sizes and strides of the problem's tensor. Dimensions
 * of size 1 do not matter. */
bool lies_as_posed(translation *t, const char *name, const operand *x);

/* The result is a new, contiguous tensor. */
void give_result(translation *t, tune_dtype dtype, int rank, const int64_t *shape);
