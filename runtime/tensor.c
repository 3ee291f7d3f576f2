#include "runtime/tensor.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static int64_t stride_or(const problem *problem, const char *name, int64_t packed) {
    const field *stride = name ? problem_field(problem, name) : NULL;
    return stride && !field_is_unset(problem, stride) ? stride->low : packed;
}

static void lay_out(const problem *problem, tensor *made) {
    const tensor_spec *spec = &made->spec;
    while (made->rank < MAX_DIMENSIONS && spec->shape[made->rank]) made->rank++;
    const int last = made->rank - 1;
    assert(last >= spec->transposed);
    made->columns_formula = spec->shape[last - spec->transposed];
    made->rows_formula = last > 0 ? spec->shape[last - !spec->transposed] : "1";
    made->planes = last > 1 ? problem_size(problem, spec->shape[0]) : 1;
    made->rows = problem_size(problem, made->rows_formula);
    made->columns = problem_size(problem, made->columns_formula);

    made->row_stride = stride_or(problem, spec->row_stride, made->columns);
    made->plane_stride = stride_or(problem, spec->batch_stride, made->rows * made->row_stride);
}

int problem_tensors(const problem *problem, tensor tensors[MAX_TENSORS]) {
    const operation *operation = problem->operation;
    int count = 0;
    for (const tensor_spec *listed = operation->tensors; listed->name; listed++) {
        tensor made = {.spec = *listed, .place = count};
        const tensor_spec *spec = &made.spec;
        if (operation->refine) operation->refine(problem, &made.spec);
        if (spec->absent || (spec->when && !problem_integer(problem, spec->when))) continue;
        const field *type = problem_field(problem, spec->type);
        made.type = type ? (tune_dtype)type->low : type_named(spec->type);
        assert(made.type != TUNE_AUTO && count < MAX_TENSORS);
        made.alignment = spec->aligned_by  ? (int)problem_integer(problem, spec->aligned_by)
                         : spec->alignment ? spec->alignment
                                           : (int)type_bytes(made.type);
        lay_out(problem, &made);
        tensors[count++] = made;
    }
    return count;
}

tensor problem_tensor(const problem *problem, const char *name) {
    tensor tensors[MAX_TENSORS];
    for (int i = 0, count = problem_tensors(problem, tensors); i < count; i++)
        if (strcmp(tensors[i].spec.name, name) == 0) return tensors[i];
    return (tensor){.place = -1};
}

/* Planes share no element if they follow one another, or interleave by rows. */
static bool planes_are_apart(const tensor *t) {
    if (t->planes <= 1 || t->plane_stride >= (t->rows - 1) * t->row_stride + t->columns)
        return true;
    return t->plane_stride >= t->columns &&
           (t->row_stride - t->columns) / t->plane_stride >= t->planes - 1;
}

static bool check_tensor(const tensor *t, error *error) {
    const tensor_spec *spec = &t->spec;
    const int element_bytes = (int)type_bytes(t->type);
    if (t->row_stride < t->columns)
        return refuse(
            error, "%s=%" PRId64 " is shorter than a stored row, which has %s=%" PRId64 " elements",
            spec->row_stride, t->row_stride, t->columns_formula, t->columns);
    if (t->alignment != alignment_of((uint64_t)t->alignment) || t->alignment < element_bytes)
        return refuse(error, "%s must be a power of two from %d to %d, not %d", spec->aligned_by,
                      element_bytes, FULL_ALIGNMENT, t->alignment);
    const double span =
        (double)(t->planes - 1) * (double)t->plane_stride + (double)t->rows * (double)t->row_stride;
    if (span > 0x1p48) return refuse(error, "%s has more than 2^48 elements", spec->name);
    return spec->role == TUNE_INPUT || planes_are_apart(t) ||
           refuse(error, "with %s=%" PRId64 ", the matrices of %s overlap", spec->batch_stride,
                  t->plane_stride, spec->name);
}

/* Packed rows whose length is a range may start at any element. A derived length is never one. */
static int alignment_of_rows(const problem *problem, const tensor *t) {
    const field *columns = problem_field(problem, t->columns_formula);
    const bool varies =
        columns && !problem_integer(problem, t->spec.row_stride) && columns->low != columns->high;
    const int64_t steps = (varies ? 1 : t->row_stride) | (t->planes > 1 ? t->plane_stride : 0);
    return alignment_of((uint64_t)steps * type_bytes(t->type) | (uint64_t)t->alignment);
}

bool tensors_are_packed(const problem *problem) {
    tensor tensors[MAX_TENSORS];
    const int count = problem_tensors(problem, tensors);
    for (const tensor *t = tensors; t < tensors + count; t++)
        if (t->row_stride != t->columns ||
            (t->planes > 1 && t->plane_stride != t->rows * t->columns))
            return false;
    return true;
}

bool problem_is_for_packed(const problem *problem) {
    return problem->operation && problem_field(problem, "packed") &&
           problem_integer(problem, "packed");
}

bool tensors_complete(problem *problem, error *error) {
    tensor tensors[MAX_TENSORS];
    const int count = problem_tensors(problem, tensors);
    for (const tensor *each = tensors; each < tensors + count; each++) {
        if (!check_tensor(each, error)) return false;
        if (each->spec.row_stride)
            problem_put_integer(problem, each->spec.aligned_by, alignment_of_rows(problem, each));
    }
    return !problem_is_for_packed(problem) || tensors_are_packed(problem) ||
           refuse(error, "packed=1 contradicts the strides");
}

tune_tensor tensor_describe(const tensor *t) {
    const bool turned = t->spec.transposed;
    const int64_t shape[] = {t->planes, turned ? t->columns : t->rows,
                             turned ? t->rows : t->columns};
    const int64_t strides[] = {t->plane_stride, turned ? 1 : t->row_stride,
                               turned ? t->row_stride : 1};
    tune_tensor described = {.size = sizeof described,
                             .role = t->spec.role,
                             .dtype = t->type,
                             .dtype_name = types[t->type].aliases[0],
                             .rank = t->rank};
    for (int i = 0; i < t->rank; i++) {
        described.shape[i] = shape[MAX_DIMENSIONS - t->rank + i];
        described.strides[i] = strides[MAX_DIMENSIONS - t->rank + i];
    }
    return described;
}

static bool parse_built_in(const char *text, problem *problem, error *error) {
    if (!text) return refuse(error, "the problem is NULL");
    return problem_parse(problem, text, error) &&
           (problem->operation || refuse(error, "%s is not a built-in operation", problem->name));
}

tune_status tune_shape(const char *text, const char *name, tune_tensor *described) {
    error *error = error_of_thread();
    problem problem;
    if (!name || !described || described->size < sizeof *described)
        return status_of(refuse(error, "tune_shape needs a name, and a tensor with its size set"));
    if (!parse_built_in(text, &problem, error)) return error->status;
    const tensor found = problem_tensor(&problem, name);
    if (found.place < 0) return status_of(refuse(error, "%s has no tensor \"%s\"", text, name));
    const size_t stated = described->size;
    *described = tensor_describe(&found);
    described->size = stated;
    return TUNE_OK;
}

const char *tune_tensor_name(const char *text, size_t index) {
    problem problem;
    tensor tensors[MAX_TENSORS];
    if (!parse_built_in(text, &problem, error_of_thread())) return NULL;
    return index < (size_t)problem_tensors(&problem, tensors) ? tensors[index].spec.name : NULL;
}
