/* A plan says how to run a cubin: its inputs and the conditions on them, its workspace, constant
 * tables and steps. The tuner verifies and times the same plan that programs later launch.
 * docs/plans.md describes the text form. */
#pragma once

#include "runtime/plan/expression.h"

enum {
    PLAN_VERSION = 1,
    MAX_INPUTS = 64,
    MAX_STEPS = 16,
    MAX_ARGUMENTS = 48, /* of one launch */
    MAX_TENSOR_MAPS = 16,
    MAX_TABLES = 8,
    MAX_RANK = 5,
    WORKSPACE_ALIGNMENT = 256
};

typedef enum real_condition { REAL_ANY, REAL_ZERO, REAL_NONZERO } real_condition;

typedef struct plan_input {
    char name[NAME_SIZE];
    tune_argument_type type;
    int64_t multiple;            /* of a buffer's address, or of an integer */
    expression low, high, usual; /* of an integer */
    bool optional;               /* then it is `usual`, or `real` */
    double real;
    real_condition condition;
} plan_input;

typedef struct plan_address {
    enum { IN_BUFFER, IN_WORKSPACE, IN_TABLE } space;
    int index; /* of the input or the table */
    expression offset;
} plan_address;

typedef struct plan_tensor_map {
    plan_address base;
    int element, swizzle, l2_fetch; /* each a position among the words of the text form */
    int rank;
    expression extent[MAX_RANK], box[MAX_RANK], step[MAX_RANK]; /* in elements, innermost first */
    expression stride[MAX_RANK]; /* in bytes, from the second dimension on */
} plan_tensor_map;

typedef enum argument_kind {
    PASS_POINTER,
    PASS_TENSOR_MAP,
    PASS_I32,
    PASS_U32,
    PASS_I64,
    PASS_U64,
    PASS_F32,
    PASS_F64
} argument_kind;

typedef struct plan_argument {
    argument_kind kind;
    plan_address address;
    expression integer;
    int index; /* of the tensor map, or of the real input; -1 for a constant real */
    double real;
} plan_argument;

typedef struct plan_step {
    enum { STEP_LAUNCH, STEP_MEMSET, STEP_COPY } kind;
    const char *symbol; /* a launch's entry, or a copy's __constant__ destination */

    expression grid[3], block[3], cluster[3], shared_bytes;
    int carveout; /* percent of the L1 cache to use as shared memory, or -1 */
    bool cooperative, programmatic;
    int argument_count;
    plan_argument arguments[MAX_ARGUMENTS];

    plan_address address; /* a memset's destination, or a copy's source */
    expression bytes;
    int fill;
} plan_step;

typedef struct plan_table {
    const char *name;
    const unsigned char *data;
    size_t bytes;
} plan_table;

typedef struct plan {
    char *storage; /* of the symbols, names and tables */
    expression_pool expressions;
    size_t workspace_bytes;
    size_t zeroed_bytes; /* the workspace's first bytes are zero on entry and left zero */
    int input_count, table_count, tensor_map_count, step_count;
    plan_input inputs[MAX_INPUTS];
    plan_table tables[MAX_TABLES];
    plan_tensor_map tensor_maps[MAX_TENSOR_MAPS];
    plan_step steps[MAX_STEPS];
} plan;

/* The caller frees the result with plan_free. Fails with TUNE_BAD_PLAN and the line. */
plan *plan_parse(const char *text, error *error);
void plan_free(plan *plan);

/* The input's index, or -1. */
int plan_input_named(const plan *plan, const char *name);
