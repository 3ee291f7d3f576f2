#include "tuner/measure/reference.h"

#include "tuner/measure/slabs.h"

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

json_t *reference_template_names(const char *file, const operation *operation) {
    if (!operation) return json_pack("{ss sb}", "file", file, "operation", false);
    json_t *fields = json_array(), *tensors = json_array();
    for (const field_spec *spec = operation->fields; spec->name; spec++)
        json_array_append_new(fields, describe_field(spec));
    for (const derived_size *size = operation->derived; size && size->name; size++)
        json_array_append_new(fields, describe_field(&(field_spec){.name = size->name}));
    for (const tensor_spec *spec = operation->tensors; spec->name; spec++)
        json_array_append_new(
            tensors, json_pack("{ss sb}", "name", spec->name, "written", spec->role != TUNE_INPUT));
    return json_pack("{ss s{so so}}", "file", file, "operation", "fields", fields, "tensors",
                     tensors);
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
typedef struct kernel_tensor {
    CUdeviceptr data;
    int64_t type, strides[MAX_DIMENSIONS];
} kernel_tensor;

static bool run_plain(const operands *operands, const expected *expected, error *error) {
    const problem *problem = &operands->problem;
    kernel_word words[2 * MAX_FIELDS];
    kernel_tensor tensors[MAX_TENSORS] = {0};
    write_problem(problem, words);
    for (int i = 0; problem->operation->tensors[i].name; i++) {
        const tensor each = problem_tensor(problem, problem->operation->tensors[i].name);
        if (each.place < 0) continue;
        const tune_tensor described = tensor_describe(&each);
        const struct expected *output = &expected[each.place];
        tensors[i].data = output->values ? output->values : operands->addresses[each.place];
        tensors[i].type = output->values ? output->type : operands->specs[each.place].type;
        for (int axis = 0; axis < each.rank; axis++)
            tensors[i].strides[axis] = described.strides[axis] * types[each.type].parts;
    }
    return kernels_launch("reference.cu", "reference", shape_for_loop(INT32_MAX),
                          (void *[]){words, tensors}, error);
}

bool expect_as_they_are(const operands *operands, const expected *expected, error *error) {
    for (int i = 0; i < operands->count; i++) {
        const buffer_spec *spec = &operands->specs[i];
        if (expected[i].values &&
            !device_convert(operands->addresses[i], spec->type, expected[i].values,
                            expected[i].type, buffer_span(spec), error))
            return false;
    }
    return true;
}

bool reference_expect(device *device, const operands *operands, bool plain, double room,
                      const expected *expected, error *error) {
    if (!plain) {
        if (!expect_as_they_are(operands, expected, error)) return false;
        const vendor_library *vendor = vendor_for(&operands->problem, error);
        if (vendor && slabs_compute(device, vendor, operands, room, expected, error)) return true;
        if (error->status != TUNE_MISS) return false;
        error_set(&note, TUNE_MISS, "the reference is a plain f64 kernel (%s)", error->message);
    }
    return expect_as_they_are(operands, expected, error) && run_plain(operands, expected, error) &&
           device_sync(device, error);
}
