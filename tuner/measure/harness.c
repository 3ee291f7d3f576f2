#include "tuner/measure/harness.h"

#include "tuner/measure/outsider.h"
#include "tuner/measure/reference.h"
#include "tuner/space/space.h"

#include <math.h>
#include <string.h>

/* A reference kernel is plain and may be slow, and without it nothing can be checked. So a short
 * limit, which is there to cut slow candidates, does not shorten its own. */
enum { REFERENCE_LIMIT_FACTOR = 10, SHORTEST_REFERENCE_LIMIT_S = 10 };

bool harness_open(harness *harness, message *request, error *error) {
    *harness = (struct harness){.request = *request,
                                .declared = json_object_get(request->body, "harness")};
    *request = (message){0};
    const json_t *body = harness->request.body, *reference = json_object_get(body, "reference");
    if (!problem_parse(&harness->problem, get_text(body, "problem"), error)) return false;
    harness->op = op_of(harness->problem.operation);
    for (int i = 0; i < MAX_BUFFERS && !harness->space; i++) {
        if (!harness_has_check(harness, i)) continue;
        harness->space = space_load(get_text(body, "space"), error);
        if (!harness->space) return false;
    }
    return !reference || subject_load(&harness->reference, &harness->request, reference, error);
}

void harness_close(harness *harness) {
    subject_unload(&harness->reference);
    space_free(harness->space);
    message_free(&harness->request);
}

bool harness_has_reference(const harness *harness) {
    return strcmp(get_text(harness->declared, "reference"), "none") != 0;
}

static const json_t *declared_buffer(const harness *harness, int index) {
    return json_array_get(json_object_get(harness->declared, "buffers"), (size_t)index);
}

static int field_index(const void *problem, const char *name) {
    return problem_place(problem, name);
}

static bool evaluate(const char *text, const problem *point, int64_t *value, error *error) {
    int64_t sizes[MAX_FIELDS];
    for (int i = 0; i < point->count; i++) sizes[i] = point->fields[i].low;
    expression_pool pool = {0};
    expression root;
    bool ok = expression_parse(&pool, text, field_index, point, &root, error);
    if (ok) *value = expression_value(&pool, root, sizes, &ok);
    expression_pool_free(&pool);
    return ok || refuse(error, "a buffer's count, %s, cannot be worked out", text);
}

static bool read_buffer(const harness *harness, const json_t *buffer, const problem *point,
                        buffer_spec *spec, error *error) {
    static const char *const roles[] = {
        [TUNE_INPUT] = "in", [TUNE_OUTPUT] = "out", [TUNE_IN_PLACE] = "inout", NULL};
    const json_t *init = json_object_get(buffer, "init");
    const char *kind = get_text(init, "kind");
    *spec = (buffer_spec){.name = get_text(buffer, "name"),
                          .type = type_named(get_text(buffer, "type")),
                          .role = (tune_role)word_index(roles, get_text(buffer, "role")),
                          .rows = 1,
                          .alignment = (int)get_integer(buffer, "align"),
                          .start = {.kind = !strcmp(kind, "poison")   ? START_POISON
                                            : !strcmp(kind, "random") ? START_RANDOM
                                                                      : START_DATA,
                                    .low = get_real(init, "low"),
                                    .high = get_real(init, "high"),
                                    .data = message_part(&harness->request, init, "data", NULL),
                                    .data_type = (tune_dtype)get_integer(init, "type")}};
    if (isnan(spec->start.low)) spec->start.low = type_is_floating(spec->type) ? -1 : 0;
    if (isnan(spec->start.high)) spec->start.high = type_is_floating(spec->type) ? 1 : 100;
    if (!evaluate(get_text(buffer, "count"), point, &spec->columns, error)) return false;
    spec->stride = spec->columns;
    return true;
}

bool harness_operands(const harness *harness, const problem *point, operands *operands,
                      error *error) {
    *operands = (struct operands){.problem = *point};
    if (harness->op) operands->count = op_buffers(point, operands->specs);
    for (const json_t *buffer; (buffer = declared_buffer(harness, operands->count));
         operands->count++)
        if (!read_buffer(harness, buffer, point, &operands->specs[operands->count], error))
            return false;
    return true;
}

static bool expect_from_kernel(const subject *reference, device *device, const operands *operands,
                               const expected *expected, error *error) {
    const size_t bytes = subject_workspace_bytes(reference);
    CUdeviceptr workspace = 0;
    device_set_alarm(fmax(REFERENCE_LIMIT_FACTOR * device->limit_s, SHORTEST_REFERENCE_LIMIT_S));
    bool ok = (bytes == 0 || device_memory_create(bytes, NULL, bytes, &workspace, error)) &&
              subject_run(reference, operands, workspace, device->stream, error) &&
              device_is_healthy(device, error);
    device_set_alarm(0);
    device_release(workspace);
    if (!ok && error->status != TUNE_OUT_OF_MEMORY) error->status = TUNE_BAD_ARGUMENT;
    if (!ok) return fail_in(error, "the reference failed: ");
    return expect_as_they_are(operands, expected, error);
}

bool harness_expect(const harness *harness, device *device, const operands *operands, double room,
                    const expected *expected, error *error) {
    if (harness->op)
        return reference_expect(device, operands,
                                get_flag(harness->request.body, "plain_reference"), room, expected,
                                error);
    if (*get_text(harness->declared, "socket"))
        return outsider_run(get_text(harness->declared, "socket"), device, operands, error) &&
               expect_as_they_are(operands, expected, error);
    if (harness->reference.plan)
        return expect_from_kernel(&harness->reference, device, operands, expected, error);
    for (int i = 0; i < operands->count; i++) {
        const json_t *file = json_object_get(declared_buffer(harness, i), "expected");
        const buffer_spec *spec = &operands->specs[i];
        if (file && !device_upload(message_part(&harness->request, file, "data", NULL),
                                   (tune_dtype)get_integer(file, "type"), expected[i].values,
                                   expected[i].type, spec->columns, error))
            return false;
    }
    return true;
}

bool harness_reference_writes(const harness *harness) {
    return harness->reference.plan || *get_text(harness->declared, "socket");
}

bool harness_has_check(const harness *harness, int buffer) {
    return json_object_get(declared_buffer(harness, buffer), "check");
}

typedef struct hearing {
    json_t *request;
    int buffer;
    size_t bytes;
    const double *got, *expected;
} hearing;

static int run_check(lua_State *lua) {
    const hearing *hearing = lua_touserdata(lua, 1);
    interpreter_push_function(lua, "check");
    interpreter_push_json(lua, hearing->request);
    lua_pushinteger(lua, hearing->buffer + 1);
    lua_pushlstring(lua, (const char *)hearing->got, hearing->bytes);
    lua_pushlstring(lua, (const char *)hearing->expected, hearing->bytes);
    lua_call(lua, 4, 1);
    return lua_isnil(lua, -1) ? 0 : lua_error(lua);
}

bool harness_check(const harness *harness, const operands *operands, int buffer, const double *got,
                   const double *expected, error *error) {
    json_auto_t *request = space_request(&operands->problem);
    hearing hearing = {request, buffer, (size_t)operands->specs[buffer].columns * sizeof *got, got,
                       expected};
    return interpreter_protect(harness->space->lua, run_check, &hearing, error);
}

/* A user's kernel may sum in any order, so the usual bound leaves room for long sums in f32. */
tolerance harness_tolerance(const harness *harness, const operands *operands, int buffer,
                            data_pass pass, double typical) {
    static const double usual[TYPE_COUNT] = {
        [TUNE_F32] = 1e-4, [TUNE_F16] = 2e-3, [TUNE_BF16] = 1.6e-2, [TUNE_F64] = 1e-11};
    if (harness->op)
        return harness->op->tolerance(&operands->problem, &operands->specs[buffer], pass);
    const tune_dtype type = operands->specs[buffer].type;
    const json_t *stated = json_object_get(harness->declared, "tolerance");
    if (!type_is_floating(type)) return (tolerance){.exact = true};
    tolerance tolerance = {.relative = get_real(stated, "relative"),
                           .absolute = get_real(stated, "absolute")};
    if (isnan(tolerance.relative)) tolerance.relative = stated ? 0 : usual[type];
    if (isnan(tolerance.absolute)) tolerance.absolute = tolerance.relative * typical;
    return tolerance;
}
