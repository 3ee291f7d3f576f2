#include "tuner/measure/reference.h"

static error note;

const char *reference_take_note(void) {
    const bool has_one = note.status != TUNE_OK;
    note.status = TUNE_OK;
    return has_one ? note.message : "";
}

static json_t *describe_field(const field_spec *spec) {
    json_t *described = json_pack("{ss ss}", "name", spec->name, "type",
                                  spec->type == FIELD_REAL ? "double" : "long long");
    json_t *choices = spec->choices ? json_array() : NULL;
    for (const word_choice *each = spec->choices; each && each->word; each++)
        json_array_append_new(choices,
                              json_pack("{ss si}", "word", each->word, "code", each->code));
    if (choices) json_object_set_new(described, "choices", choices);
    return described;
}

json_t *reference_template_names(const operation *operation) {
    if (!operation) return json_pack("{sb}", "operation", false);
    json_t *fields = json_array(), *tensors = json_array();
    for (const field_spec *spec = operation->fields; spec->name; spec++)
        json_array_append_new(fields, describe_field(spec));
    for (const derived_size *size = operation->derived; size && size->name; size++)
        json_array_append_new(fields, describe_field(&(field_spec){.name = size->name}));
    for (const tensor_spec *spec = operation->tensors; spec->name; spec++)
        json_array_append_new(tensors, json_string(spec->name));
    const vendor_library *vendor = op_of(operation)->vendor;
    return json_pack("{s{ss so so ss*}}", "operation", "name", operation_short_name(operation),
                     "fields", fields, "tensors", tensors, "vendor",
                     vendor ? vendor->kernels : NULL);
}

/* The struct Problem of worker.cu is a word for each field, and then for each derived size. */
static void write_problem(const problem *problem, kernel_word *words) {
    for (const field *field = problem->fields; field < problem->fields + problem->count; field++)
        *words++ = field->type == FIELD_REAL ? (kernel_word){.real = field->real}
                                             : (kernel_word){(uint64_t)field->low};
    for (const derived_size *size = problem->operation->derived; size && size->name; size++)
        *words++ = (kernel_word){(uint64_t)problem_size(problem, size->name)};
}

/* As in worker.cu. */
typedef struct wide_tensor {
    CUdeviceptr data;
    int64_t strides[MAX_DIMENSIONS];
} wide_tensor;

static bool run_plain(const problem *problem, const CUdeviceptr *wide, error *error) {
    kernel_word words[2 * MAX_FIELDS];
    wide_tensor tensors[MAX_TENSORS] = {0};
    write_problem(problem, words);
    for (int i = 0; problem->operation->tensors[i].name; i++) {
        const tensor each = problem_tensor(problem, problem->operation->tensors[i].name);
        if (each.place < 0) continue;
        const tune_tensor described = tensor_describe(&each);
        tensors[i].data = wide[each.place];
        for (int axis = 0; axis < each.rank; axis++)
            tensors[i].strides[axis] = described.strides[axis] * types[each.type].parts;
    }
    return kernels_launch("reference", shape_for_loop(INT32_MAX), (void *[]){words, tensors},
                          error);
}

static bool compute(const problem *problem, bool plain, const CUdeviceptr *wide, error *error) {
    if (!plain) {
        const vendor_library *vendor = vendor_for(problem, error);
        if (vendor && vendor->reference(problem, wide, error)) return true;
        if (error->status != TUNE_MISS) return false;
        error_set(&note, TUNE_MISS, "the reference is a plain f64 kernel (%s)", error->message);
    }
    return run_plain(problem, wide, error);
}

bool reference_expect(device *device, const operands *operands, bool plain,
                      const CUdeviceptr *expected, error *error) {
    CUdeviceptr wide[MAX_BUFFERS] = {0};
    bool ok = true;
    for (int i = 0; ok && i < operands->count; i++) {
        const buffer_spec *spec = &operands->specs[i];
        wide[i] = expected[i];
        if (!wide[i]) ok = CU(error, cuMemAlloc, &wide[i], 8 * (size_t)buffer_span(spec));
        ok = ok && device_widen(spec, operands->addresses[i], wide[i], error);
    }
    ok = ok && compute(&operands->problem, plain, wide, error) && device_sync(device, error);
    for (int i = 0; i < operands->count; i++)
        if (!expected[i]) device_release(wide[i]);
    return ok;
}
