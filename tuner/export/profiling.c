#include "tuner/export/profiling.h"

#include "tuner/base/form.h"
#include "tuner/measure/harness.h"
#include "tuner/measure/points.h"
#include "tuner/export/launchers.h"
#include "tuner/export/plan_c.h"
#include "tuner/export/plan_json.h"
#include "tuner/space/contents.h"

#include <inttypes.h>
#include <string.h>

/* Integers may be indices, so they are zero unless the operation makes them. */
static void add_buffer(const buffer_spec *spec, text *out) {
    text_add(out, "    args.%s = buffer(%zu, %d, ", spec->name, buffer_bytes(spec),
             is_floating(spec->type));
    if (spec->start.kind != START_MADE || spec->type != TYPE_I32) {
        text_add(out, "NULL);\n");
        return;
    }
    double *values = allocate((size_t)buffer_count(spec), sizeof *values);
    spec->start.make(spec, PASS_RANDOM, values);
    text_add(out, "(const int32_t[]){");
    for (int64_t i = 0; i < buffer_count(spec); i++)
        text_add(out, "%s%.0f,", i % 16 ? " " : "\n        ", values[i]);
    text_add(out, "});\n");
    free(values);
}

static void add_scalars(const problem *point, const char *plan_text, text *out) {
    json_t *plan = plan_to_json(plan_text);
    const json_t *input;
    size_t index;
    json_array_foreach(json_object_get(plan, "inputs"), index, input) {
        const field *field = problem_field(point, get_text(input, "name"));
        char value[WORD_SIZE];
        if (!field || field->type == FIELD_WORD || field_is_unset(point, field) ||
            plan_c_is_constant(input) || strcmp(get_text(input, "type"), "buffer") == 0)
            continue; /* a field such as `bias` shares its name with the buffer that it asks for */
        field_format(field, value);
        text_add(out, "    args.%s = %s;\n", field->name, value);
    }
    json_decref(plan);
}

static bool add_arguments(space *space, const problem *ranged, const gpu *gpu, const char *plan,
                          text *out, error *error) {
    const problem point = check_point(ranged, 0);
    instance *instance = space->op ? NULL : instance_create(space, ranged, gpu, error);
    harness harness = {.op = space->op, .request = message_create()};
    operands operands;
    bool ok = space->op || (instance && contents_gather(instance, &harness.request, error));
    harness.declared = json_object_get(harness.request.body, "harness");
    ok = ok && harness_operands(&harness, &point, &operands, error);
    for (int i = 0; ok && i < operands.count; i++) add_buffer(&operands.specs[i], out);
    add_scalars(&point, plan, out);
    message_free(&harness.request);
    instance_free(instance);
    return ok;
}

bool profiler_write(space *space, const problem *problem, const gpu *gpu,
                    const candidate *candidate, profiler *profiler, error *error) {
    launchers launchers = {.name = "launcher"};
    variant variant = {gpu->model, (struct candidate *)candidate};
    text arguments = {0};
    char key[PROBLEM_TEXT_SIZE];
    if (strcmp(gpu->model.name, gpu->arch) == 0)
        variant.gpu.multiprocessors = 0; /* it is assumed */
    problem_format(problem, PROBLEM_KEY, key);
    *profiler = (struct profiler){0};
    const bool ok =
        add_arguments(space, problem, gpu, candidate->plan, &arguments, error) &&
        launchers_add(&launchers, "run", key, &variant, 1, error) &&
        launchers_write(&launchers, &profiler->header, &profiler->source, error) &&
        form_fill("builtin:templates/export/profile.c.in",
                  (const char *[]){"arguments", arguments.data ? arguments.data : "", NULL},
                  &profiler->main, error);
    launchers_free(&launchers);
    text_free(&arguments);
    return ok;
}

void profiler_free(profiler *profiler) {
    text_free(&profiler->main);
    text_free(&profiler->header);
    text_free(&profiler->source);
}
