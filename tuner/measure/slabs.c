#include "tuner/measure/slabs.h"

#include <string.h>

typedef struct slab {
    const char *const *sizes; /* the names of those that can be cut, ending with NULL */
    problem problem;          /* with packed tensors */
    int64_t starts[MAX_DIMENSIONS];
} slab;

static size_t wide_bytes(const tensor *t) {
    return sizeof(double) * (size_t)(t->planes * t->rows * t->columns * types[t->type].parts);
}

static double bytes_of(const problem *problem) {
    tensor tensors[MAX_TENSORS];
    double bytes = 0;
    for (int i = 0, count = problem_tensors(problem, tensors); i < count; i++)
        bytes += (double)wide_bytes(&tensors[i]);
    return bytes;
}

static problem packed(const problem *whole) {
    problem problem = *whole;
    tensor tensors[MAX_TENSORS];
    for (int i = 0, count = problem_tensors(whole, tensors); i < count; i++) {
        if (tensors[i].spec.row_stride) problem_reset(&problem, tensors[i].spec.row_stride);
        if (tensors[i].spec.batch_stride) problem_reset(&problem, tensors[i].spec.batch_stride);
    }
    return problem;
}

/* A size cannot be cut if an output sums over it. */
static bool every_output_has(const problem *problem, const char *size) {
    tensor tensors[MAX_TENSORS];
    for (int i = 0, count = problem_tensors(problem, tensors); i < count; i++) {
        bool has = tensors[i].spec.role == TUNE_INPUT;
        for (int axis = 0; axis < tensors[i].rank; axis++)
            has = has || strcmp(tensors[i].spec.shape[axis], size) == 0;
        if (!has) return false;
    }
    return true;
}

/* Halves whichever size saves most, until the slab fits. */
static bool shrink(slab *slab, double room, error *error) {
    while (bytes_of(&slab->problem) > room) {
        problem smallest = slab->problem;
        for (const char *const *size = slab->sizes; *size; size++) {
            if (!every_output_has(&slab->problem, *size)) continue;
            problem half = slab->problem;
            problem_put_integer(&half, *size, (problem_integer(&half, *size) + 1) / 2);
            if (bytes_of(&half) < bytes_of(&smallest)) smallest = half;
        }
        if (bytes_of(&smallest) == bytes_of(&slab->problem))
            return fail(error, TUNE_MISS, "the vendor's would take too much memory");
        slab->problem = smallest;
    }
    return true;
}

/* Steps through the whole as an odometer does. Returns false after the last slab. */
static bool advance(slab *slab, const problem *usual, const problem *whole) {
    for (int i = 0; slab->sizes[i]; i++) {
        const char *size = slab->sizes[i];
        const int64_t step = problem_integer(usual, size), all = problem_integer(whole, size);
        const int64_t start = slab->starts[i] =
            slab->starts[i] + step < all ? slab->starts[i] + step : 0;
        problem_put_integer(&slab->problem, size, start + step < all ? step : all - start);
        if (start > 0) return true;
    }
    return false;
}

/* The slab's part of a whole tensor, whose numbers are of this type. */
static box part_of(const slab *slab, const tensor *whole, CUdeviceptr memory, tune_dtype type) {
    const tune_tensor described = tensor_describe(whole);
    const int64_t parts = types[whole->type].parts;
    for (int axis = 0; axis < whole->rank; axis++)
        for (int i = 0; slab->sizes[i]; i++)
            if (strcmp(whole->spec.shape[axis], slab->sizes[i]) == 0)
                memory +=
                    (size_t)(slab->starts[i] * described.strides[axis] * parts) * type_bytes(type);
    return (box){memory, type, whole->plane_stride * parts, whole->row_stride * parts};
}

/* Copies every tensor to `wide`; or with `expected`, each output from there. */
static bool transfer(const slab *slab, const operands *operands, const CUdeviceptr *wide,
                     const expected *expected, error *error) {
    tensor wholes[MAX_TENSORS], cuts[MAX_TENSORS];
    problem_tensors(&operands->problem, wholes);
    bool ok = true;
    for (int i = 0, count = problem_tensors(&slab->problem, cuts); ok && i < count; i++) {
        const int64_t extents[] = {cuts[i].planes, cuts[i].rows,
                                   cuts[i].columns * types[cuts[i].type].parts};
        const box copy = {wide[i], TUNE_F64, extents[1] * extents[2], extents[2]};
        if (!expected) {
            ok = device_convert_box(
                part_of(slab, &wholes[i], operands->addresses[i], operands->specs[i].type), copy,
                extents, error);
        } else if (expected[i].values) {
            ok = device_convert_box(copy,
                                    part_of(slab, &wholes[i], expected[i].values, expected[i].type),
                                    extents, error);
        }
    }
    return ok;
}

bool slabs_compute(device *device, const vendor_library *vendor, const operands *operands,
                   double room, const expected *expected, error *error) {
    const problem *whole = &operands->problem;
    static const char *const none[] = {NULL};
    const op *op = op_of(whole->operation);
    slab slab = {.sizes = op->is_inseparable && op->is_inseparable(whole) ? none : op->separable,
                 .problem = packed(whole)};
    CUdeviceptr wide[MAX_TENSORS] = {0};
    tensor tensors[MAX_TENSORS];
    bool ok = shrink(&slab, room, error);
    const problem usual = slab.problem;
    const int count = problem_tensors(&usual, tensors);
    for (int i = 0; ok && i < count; i++)
        ok = CU(error, cuMemAlloc, &wide[i], wide_bytes(&tensors[i]));
    for (bool more = true; ok && more; more = advance(&slab, &usual, whole))
        ok = transfer(&slab, operands, wide, NULL, error) &&
             vendor->reference(&slab.problem, wide, error) &&
             transfer(&slab, operands, wide, expected, error);
    ok = ok && device_sync(device, error);
    for (int i = 0; i < count; i++) device_release(wide[i]);
    return ok;
}
