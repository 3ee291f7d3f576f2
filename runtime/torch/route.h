/* Routing: whether a winner serves a call of an array library's operator, and what the caller must
 * allocate for it. The C++ hooks and the Python package know nothing about any operator. They
 * describe a call's arguments in words, ask for its route, and follow that.
 *
 * An operator may end with an `output_mask`, which asks for some of three gradients. Such a call is
 * routed as two: one asks only for the first gradient, and the other for the rest. Each call's
 * results are those that it asks for, in order.
 *
 * This interface is between parts of one release, and may change with the next. */
#pragma once

#include "../tune.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { TUNE_MOST_OPERANDS = 16, TUNE_MOST_RANK = 8, TUNE_SECOND_RESULT = TUNE_MOST_OPERANDS - 1 };

/* A call's words are the operator's number, the GPU's ordinal and the flags, and then for each
 * argument one of these and what follows it. What varies between like calls is kept apart, as a
 * value for each argument: a tensor's address, or a real's bits. A list of one tensor counts as
 * that tensor. */
typedef enum tune_operand_kind {
    TUNE_OPERAND_NONE,
    TUNE_OPERAND_OTHER,    /* one that no kernel takes, such as a tensor on the host */
    TUNE_OPERAND_INTEGER,  /* its value; also for a bool */
    TUNE_OPERAND_REAL,     /* its tune_real_class */
    TUNE_OPERAND_LIST,     /* of integers or bools: their count, and each */
    TUNE_OPERAND_TENSOR,   /* tune_dtype or TUNE_AUTO, alignment up to 16, rank, shape, strides */
    TUNE_OPERAND_CONJUGATE /* a tensor that is lazily conjugated */
} tune_operand_kind;

enum {
    TUNE_HEAD_WORDS = 3,
    TUNE_MOST_WORDS = TUNE_HEAD_WORDS + TUNE_MOST_OPERANDS * (4 + 2 * TUNE_MOST_RANK)
};

/* 0, 1 and 2 stand for themselves, 3 for any other positive value, and -1 for a negative one. */
enum { TUNE_BEYOND_F32 = 4 };
static inline int64_t tune_real_class(double real) {
    if (!(real > -3e38 && real < 3e38)) return TUNE_BEYOND_F32;
    return real < 0 ? -1 : real == 0 ? 0 : real == 1 ? 1 : real == 2 ? 2 : 3;
}

enum tune_route_flag {
    TUNE_FLAG_TF32_PRODUCTS = 1 << 0,
    TUNE_FLAG_TF32_CONVOLUTIONS = 1 << 1,
    TUNE_FLAG_F32X3_PRODUCTS = 1 << 2,
    TUNE_FLAG_ALLOW_FFT = 1 << 3,
    /* These change only the speed of PyTorch's own kernels. */
    TUNE_FLAG_DETERMINISTIC = 1 << 4,
    TUNE_FLAG_CUDNN_OFF = 1 << 5,
    TUNE_FLAG_CUDNN_BENCHMARK = 1 << 6,
    TUNE_FLAG_CUDNN_DETERMINISTIC = 1 << 7,
    TUNE_FLAG_CUBLASLT = 1 << 8,
    TUNE_FLAG_F16_ACCUMULATION = 1 << 9,
    TUNE_FLAG_FULL_F16_REDUCTION = 1 << 10,
    TUNE_FLAG_FULL_BF16_REDUCTION = 1 << 11,
    /* Asks for the route of the first argument's gradient. At its launch, the result's gradient
     * takes that argument's place among the values. */
    TUNE_FLAG_BACKWARD = 1 << 12,
    /* For timing a call each way. */
    TUNE_FLAG_ALWAYS = 1 << 13,
    TUNE_FLAG_NEVER = 1 << 14
};

typedef enum tune_outcome {
    TUNE_OUTCOME_TUNED,
    TUNE_OUTCOME_MISS,
    TUNE_OUTCOME_VENDOR, /* was faster; for a hook, that is PyTorch */
    TUNE_OUTCOME_UNSUPPORTED,
    TUNE_OUTCOME_UNTIMED, /* a hook has a winner, but no verdict on it */
    TUNE_OUTCOMES
} tune_outcome;

/* Only the first two members are set unless the outcome is TUNE_OUTCOME_TUNED. */
typedef struct tune_route {
    tune_outcome outcome;
    const char *notice; /* a line for the user, which each router gives once; or NULL */
    size_t workspace_bytes;
    unsigned copies; /* a bit for each tensor that a contiguous copy must replace */
    int out;         /* the argument that takes the result, or -1 for a new tensor like this: */
    tune_dtype dtype;
    int rank;
    int64_t shape[TUNE_MOST_RANK], strides[TUNE_MOST_RANK];
    /* Of a second result, or 0. That is a new vector of the same type, and its address goes among
     * the values at TUNE_SECOND_RESULT. */
    int64_t second_length;
    int addend; /* an argument to broadcast into the result before the launch, or -1 */
    /* An argument whose values the launch may read back to check them, or -1. The caller then sets
     * `stamp` to a number, not 0, that changes whenever those values may have. */
    int stamped;
    uint64_t stamp;
    uint64_t internal[128]; /* for tune_route_launch */
} tune_route;

typedef struct tune_router tune_router;

/* Each operator's name in turn, such as "aten::mm.out", and then NULL. Those of PyTorch's own,
 * whose names start with "aten::", are for the hooks. */
TUNE_API const char *tune_route_operator(size_t number);

/* A router lasts as long as the process, and so must `db`. `pytorch` is the version whose verdicts
 * count. */
TUNE_API tune_status tune_router_open(tune_db *db, const char *pytorch, tune_router **router);

/* Brings the record up to date, and gives the number of calls with each outcome. */
TUNE_API void tune_router_tally(tune_router *router, uint64_t counts[TUNE_OUTCOMES]);

/* Words that were seen before cost one hash lookup. For PyTorch's operators this cannot fail: a
 * failure is a miss, with a notice. */
TUNE_API tune_status tune_route_find(tune_router *router, const int64_t *words, size_t count,
                                     const uint64_t *values, tune_route *route);

/* Whether a winner serves. If one does, the call is not counted or recorded, since it is yet to be
 * made. */
TUNE_API int tune_route_serves(tune_router *router, const int64_t *words, size_t count);

/* Launches in the primary context of the call's GPU. `values` has the copies' addresses by now. */
TUNE_API tune_status tune_route_launch(tune_router *router, tune_route *route,
                                       const uint64_t *values, void *result, void *workspace,
                                       tune_stream stream);

/* JSON that names a call for its verdict, with its winner's fingerprint if it has one. It is valid
 * until the thread's next such call. NULL after a failure. */
TUNE_API const char *tune_route_describe(tune_router *router, const int64_t *words, size_t count);

#ifdef __cplusplus
}
#endif
