/* The descriptor of a built-in operation, and the registry of them all. Keys, flags, help, calls,
 * output shapes, the verifier's buffers and Lua's derived sizes all follow from a descriptor. */
#pragma once

#include "runtime/types.h"

/* Each has a NAME_operation in runtime/ops, and a NAME_op in tuner/ops. */
#define OPERATIONS(X)                                                                              \
    X(gemm)                                                                                        \
    X(conv1d)                                                                                      \
    X(stft)

enum { MAX_FIELDS = 48, MAX_TENSORS = 16, MAX_DIMENSIONS = 3, MAX_STOCK_KINDS = 4 };

typedef struct problem problem;

/* Where a value lies in the struct of the operation's typed call, which its file names
 * `typed_args`. An offset of 0 means that it has no member. */
typedef struct member {
    size_t offset, bytes;
    bool negated; /* of a switch that is on by default, since zero must be a member's default */
} member;

#define MEMBER(name) .member = {offsetof(typed_args, name), sizeof(((typed_args *)0)->name), false}
#define NEGATED_MEMBER(name) .member = {offsetof(typed_args, name), sizeof(int), true}

/* ---- Fields ---- */

typedef enum field_type { FIELD_INTEGER, FIELD_REAL, FIELD_WORD } field_type;

typedef enum field_role {
    FIELD_SIZE,    /* a constant or a range; a kernel serves any size inside its own */
    FIELD_KEY,     /* a kernel serves only its own value */
    FIELD_CLASS,   /* such as an alignment; a kernel serves its own value and any larger one */
    FIELD_ARGUMENT /* passed at launch; selects no kernel */
} field_role;

typedef enum size_span {
    SPAN_FIXED,  /* it cannot be a range */
    SPAN_RANGED, /* it can */
    SPAN_FOLDED, /* and misses that differ in it are folded into one range */
    SPAN_BANDED  /* or into several bands, each with a kernel of its own */
} size_span;

/* A word that a field can take, and its value in tune.h. A list ends with a NULL word. */
typedef struct word_choice {
    const char *word;
    int code;
} word_choice;

/* The activations that every operation with an epilogue has. */
#define ACTIVATION_CHOICES                                                                         \
    {"none", TUNE_NO_ACTIVATION}, {"relu", TUNE_RELU}, {"gelu", TUNE_GELU},                        \
        {"gelu_tanh", TUNE_GELU_TANH}, {                                                           \
        "silu", TUNE_SILU                                                                          \
    }

typedef struct field_spec {
    const char *name, *help;
    field_role role;
    field_type type;
    const char *fallback;
    int64_t low, high;          /* limits of an integer */
    const word_choice *choices; /* of a word, or NULL for any */
    /* Always part of the key, and for sizes: given all together or not at all. Other fields are
     * left out of the key at their fallback, so that adding one changes no stored key. */
    bool main;
    bool may_be_empty;  /* a call in which this size is 0 has nothing to do */
    bool beyond_vendor; /* NVIDIA's libraries can compute only its fallback */
    bool is_pair;       /* of a word: it holds one number or two, as in 3,0 */
    size_span span;
    const char *zero_unless; /* of a real: the switch that says whether it is nonzero */
    /* Of a real that only some problems' plans take; or NULL. */
    bool (*is_used)(const problem *problem);
    const char *headings; /* what other tools' tables call it, with spaces between; or NULL */
    member member;
} field_spec;

/* Each of these starts a field_spec. */
#define ANY_FIELD(name_, help_, role_, type_, fallback_)                                           \
    .name = (name_), .help = (help_), .role = (role_), .type = (type_), .fallback = (fallback_)
#define INTEGER_FIELD(name, help, role, fallback, low_, high_)                                     \
    ANY_FIELD(name, help, role, FIELD_INTEGER, fallback), .low = (low_), .high = (high_)
#define SIZE_FIELD(name, help, fallback, low, high)                                                \
    INTEGER_FIELD(name, help, FIELD_SIZE, fallback, low, high)
#define SWITCH_FIELD(name, help, fallback) INTEGER_FIELD(name, help, FIELD_KEY, fallback, 0, 1)
#define ALIGNMENT_FIELD(name, help) INTEGER_FIELD(name, help, FIELD_CLASS, "16", 1, FULL_ALIGNMENT)
#define REAL_FIELD(name, help, fallback) ANY_FIELD(name, help, FIELD_ARGUMENT, FIELD_REAL, fallback)
#define WORD_FIELD(name, help, fallback, choices_)                                                 \
    ANY_FIELD(name, help, FIELD_KEY, FIELD_WORD, fallback), .choices = (choices_)

/* A size that follows from the fields and from earlier derived sizes. A formula is a plan's
 * expression (runtime/plan/expression.h) that may have spaces and needs no outer parentheses. */
typedef struct derived_size {
    const char *name, *formula;
} derived_size;

/* ---- Tensors ---- */

typedef struct tensor_spec {
    const char *name;
    tune_role role;
    const char *type;                  /* a type's name, or the field that gives it */
    const char *shape[MAX_DIMENSIONS]; /* formulas, outermost first */
    const char *when;                  /* a field without which it is absent, or NULL */
    const char *aligned_by;            /* the class that gives its alignment, or else: */
    int alignment;                     /* bytes, with 0 for an element's */
    bool absent;                       /* set by `refine`, if the problem has no use for it */
    bool transposed;                   /* its last two dimensions lie the other way in memory */
    /* Arguments, or NULL if it is packed. With these, `aligned_by` holds for every row. */
    const char *row_stride, *batch_stride;
    member member;
} tensor_spec;

/* A buffer that the library can make when a launch leaves it out, such as a Hann window. */
typedef struct stock_buffer {
    const char *name; /* NULL if there is none */
    int kind;         /* negative if the launch must give it */
    size_t count;
    void (*make)(int kind, size_t count, float *values);
    /* If not NULL, judges the buffer's values before each launch, whoever made them. It is given
     * `sizes`, with the launch's own value of the size `varying` in place of the first. */
    bool (*vet)(const int64_t *sizes, size_t count, const float *values, error *error);
    const char *varying;
    int64_t sizes[5];
} stock_buffer;

/* ---- Operations ---- */

typedef struct operation {
    /* Users name their own kernels, and a built-in operation must not take such a name over. So
     * any but the first three is "tune.NAME" in keys, and NAME in commands, spaces and paths. */
    const char *name, *summary;
    /* Each list ends with a NULL name. `derived` may be NULL, as may each function. */
    const field_spec *fields;
    const derived_size *derived;
    const tensor_spec *tensors;
    /* Checks the fields against each other, and fills in those that follow from the others. */
    bool (*complete)(problem *problem, error *error);
    /* Changes whatever of a tensor's spec depends on the problem. */
    void (*refine)(const problem *problem, tensor_spec *spec);
    stock_buffer (*stock)(const problem *problem);
    /* Lowers each class of a winner's problem that the kernel with this config makes no use of. */
    void (*relax)(problem *problem, const char *config);
} operation;

#define DECLARE_OPERATION(name) extern const operation name##_operation;
OPERATIONS(DECLARE_OPERATION)

/* Ends with NULL. */
extern const operation *const operations[];

/* By its name in keys, or by its short name. NULL if there is none. */
const operation *operation_named(const char *name);
const operation *operation_called(const char *short_name);
const char *operation_short_name(const operation *operation);
