#include "tuner/ops/op.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DECLARE_OP(name) extern const op name##_op;
OPERATIONS(DECLARE_OP)

const op *op_of(const operation *operation) {
#define LIST_OP(name) &name##_op,
    static const op *const ops[] = {OPERATIONS(LIST_OP)};
    for (int i = 0; i < COUNT_OF(ops); i++)
        if (ops[i]->operation == operation) return ops[i];
    return NULL;
}

/* The worker counts a complex element as two numbers, and a shared matrix as one. */
static buffer_spec buffer_of(const tensor *t) {
    const int64_t parts = types[t->type].parts;
    return (buffer_spec){
        .name = t->spec.name,
        .type = types[t->type].part,
        .role = t->spec.role,
        .rows = t->rows,
        .columns = t->columns * parts,
        .stride = t->row_stride * parts,
        .more_planes = t->plane_stride ? t->planes - 1 : 0,
        .plane_stride = t->plane_stride * parts,
        .alignment = t->alignment,
        .start = {.kind = t->spec.role == TUNE_OUTPUT ? START_POISON : START_RANDOM,
                  .low = -1,
                  .high = 1}};
}

int op_buffers(const problem *problem, buffer_spec specs[MAX_BUFFERS]) {
    _Static_assert((int)MAX_TENSORS <= (int)MAX_BUFFERS, "each tensor has a buffer");
    const op *op = op_of(problem->operation);
    tensor tensors[MAX_TENSORS];
    const int count = problem_tensors(problem, tensors);
    for (int i = 0; i < count; i++) {
        specs[i] = buffer_of(&tensors[i]);
        if (op->choose_data) op->choose_data(problem, &specs[i]);
    }
    return count;
}

double op_traffic(const problem *problem) {
    buffer_spec specs[MAX_BUFFERS];
    double bytes = 0;
    for (int i = 0, count = op_buffers(problem, specs); i < count; i++)
        bytes += (double)buffer_count(&specs[i]) * (double)type_bytes(specs[i].type) *
                 (specs[i].role == TUNE_IN_PLACE ? 2 : 1);
    return bytes;
}

/* The tensors that have strides, without those that only share an earlier one's. */
static int strided_tensors(const problem *problem, tensor strided[MAX_TENSORS]) {
    int kept = 0;
    for (int i = 0, count = problem_tensors(problem, strided); i < count; i++) {
        const char *name = strided[i].spec.row_stride;
        for (int earlier = 0; name && earlier < kept; earlier++)
            if (strcmp(strided[earlier].spec.row_stride, name) == 0) name = NULL;
        if (name) strided[kept++] = strided[i];
    }
    return kept;
}

static int64_t stride_multiple(const tensor *t) {
    return t->alignment / (int64_t)type_bytes(t->type);
}

/* A plan knows only fields, so a derived size goes in as its number. It is never a range. */
static const char *in_plan(const problem *problem, const char *formula, char number[NUMBER_SIZE]) {
    snprintf(number, NUMBER_SIZE, "%" PRId64, problem_size(problem, formula));
    return problem_field(problem, formula) ? formula : number;
}

void op_declare_arguments(const problem *problem, text *plan) {
    for (const field_spec *spec = problem->operation->fields; spec->name; spec++) {
        if (spec->type != FIELD_REAL || (spec->is_used && !spec->is_used(problem))) continue;
        if (!spec->zero_unless) {
            text_add(plan, "real %s %s any\n", spec->name, spec->fallback);
        } else {
            text_add(plan, "real %s %s\n", spec->name,
                     problem_integer(problem, spec->zero_unless) ? "1 nonzero" : "0 zero");
        }
    }
    tensor strided[MAX_TENSORS];
    const int count = strided_tensors(problem, strided);
    for (const tensor *t = strided; t < strided + count; t++) {
        char numbers[2][NUMBER_SIZE];
        const char *rows = in_plan(problem, t->rows_formula, numbers[0]),
                   *columns = in_plan(problem, t->columns_formula, numbers[1]);
        if (problem_is_for_packed(problem)) {
            auto_free char *whole = formatted("(%s*%s)", rows, columns);
            text_add(plan, "integer %s %s %s 1 optional\n", t->spec.row_stride, columns, columns);
            if (t->planes > 1)
                text_add(plan, "integer %s %s %s 1 optional\n", t->spec.batch_stride, whole, whole);
            continue;
        }
        text_add(plan, "integer %s %s %d %" PRId64 " optional\n", t->spec.row_stride, columns,
                 INT32_MAX, stride_multiple(t));
        if (t->planes > 1)
            text_add(plan, "integer %s %s %" PRId64 " %" PRId64 " default (%s*%s)\n",
                     t->spec.batch_stride, t->spec.role == TUNE_INPUT ? "0" : columns, INT64_MAX,
                     stride_multiple(t), rows, t->spec.row_stride);
    }
}

/* The exact pass pads rows and planes to an odd multiple of their alignment, which is the least
 * that the class promises. */
void op_vary_arguments(problem *problem, data_pass pass) {
    const op *op = op_of(problem->operation);
    if (op->vary_reals) op->vary_reals(problem, pass);
    tensor strided[MAX_TENSORS];
    const int count = pass == PASS_SIGNS && !problem_is_for_packed(problem)
                          ? strided_tensors(problem, strided)
                          : 0;
    for (const tensor *t = strided; t < strided + count; t++) {
        const int64_t unit = stride_multiple(t), units = (t->row_stride / unit + 1) | 1;
        problem_put_integer(problem, t->spec.row_stride, units * unit);
        problem_put_integer(problem, t->spec.batch_stride, ((t->rows * units + 1) | 1) * unit);
    }
}
