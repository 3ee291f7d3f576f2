#include "tuner/export/profiling.h"

#include "tuner/base/form.h"
#include "tuner/export/launchers.h"
#include "tuner/measure/harness.h"
#include "tuner/measure/points.h"
#include "tuner/space/contents.h"

#include <string.h>

/* Integers may be indices, so they are zero unless the operation makes them. */
static void add_buffer(const char *member, const buffer_spec *spec, text *out) {
    text_add(out, "    args.%s = buffer(%zu, %d, ", member, buffer_bytes(spec),
             type_is_floating(spec->type));
    if (spec->start.kind != START_MADE || spec->type != TUNE_I32) {
        text_add(out, "NULL);\n");
        return;
    }
    auto_free double *values = allocate((size_t)buffer_count(spec), sizeof *values);
    spec->start.make(spec, PASS_RANDOM, values);
    text_add(out, "(const int32_t[]){");
    for (int64_t i = 0; i < buffer_count(spec); i++)
        text_add(out, "%s%.0f,", i % 16 ? " " : "\n        ", values[i]);
    text_add(out, "});\n");
}

static bool add_members(const char *plan_text, const operands *operands, text *out, error *error) {
    auto_plan *plan = plan_parse(plan_text, error);
    for (int i = 0; plan && i < plan->input_count; i++) {
        const plan_input *input = &plan->inputs[i];
        const field *field = problem_field(&operands->problem, input->name);
        char member[WORD_SIZE], value[WORD_SIZE];
        if (!launcher_member(plan, input, member)) continue;
        if (input->type == TUNE_BUFFER) {
            add_buffer(member, &operands->specs[i], out); /* A plan lists its buffers first. */
        } else if (field && !field_is_unset(&operands->problem, field)) {
            field_format(field, value);
            text_add(out, "    args.%s = %s;\n", member, value);
        }
    }
    return plan;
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
    ok = ok && add_members(plan, &operands, out, error);
    message_free(&harness.request);
    instance_free(instance);
    return ok;
}

bool profiler_write(space *space, const problem *problem, const gpu *gpu,
                    const candidate *candidate, profiler *profiler, error *error) {
    launchers launchers = {.name = "launcher"};
    variant variant = {gpu->model, (struct candidate *)candidate};
    auto_text arguments = {0};
    if (strcmp(gpu->model.name, gpu->arch) == 0)
        variant.gpu.multiprocessors = 0; /* it is assumed */
    *profiler = (struct profiler){0};
    const bool ok = add_arguments(space, problem, gpu, candidate->plan, &arguments, error) &&
                    launchers_add(&launchers, (const char *[]){"run", NULL},
                                  problem_text(problem, PROBLEM_KEY).text, &variant, 1, error);
    if (ok) launchers_write(&launchers, &profiler->header, &profiler->source);
    form_fill("templates/export/profile.c.in",
              (const char *const[][2]){{"arguments", arguments.data ? arguments.data : ""}, {0}},
              &profiler->main);
    launchers_free(&launchers);
    return ok;
}

void profiler_free(profiler *profiler) {
    text_free(&profiler->main);
    text_free(&profiler->header);
    text_free(&profiler->source);
}
