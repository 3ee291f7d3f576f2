#include "tuner/space/space.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_VERDICTS = 1 << 24, USUAL_MAX_SPILL = 128 };

static bool find_op(space *space, error *error) {
    const char *op = get_text(space->description, "op"),
               *name = get_text(space->description, "name");
    space->op = op_of(operation_called(op));
    if (*op && !space->op) return refuse(error, "\"%s\" is not a built-in operation", op);
    if (!*op && operation_named(name))
        return refuse(error, "the name \"%s\" is taken; did you mean op = \"%s\"?", name, name);
    problem problem;
    return space_start_problem(space, &problem, error);
}

space *space_load(const char *path, error *error) {
    space *space = allocate(1, sizeof *space);
    space->path = duplicate_text(path);
    space->lua = interpreter_open(path, error);
    if (space->lua)
        space->description = interpreter_call(space->lua, "load", json_text(path), error);
    if (space->description) {
        if (find_op(space, error)) return space;
        error_prefix(error, "%s:%d: ", path, (int)get_integer(space->description, "line"));
    }
    space_free(space);
    return NULL;
}

space *space_load_built_in(const operation *operation, error *error) {
    auto_free char *path = formatted("builtin:spaces/%s.lua", operation_short_name(operation));
    return space_load(path, error);
}

void space_free(space *space) {
    if (!space) return;
    json_decref(space->description);
    interpreter_close(space->lua);
    free(space->path);
    free(space);
}

const char *space_subject(const space *space) {
    return space->op ? space->op->operation->name : get_text(space->description, "name");
}

bool space_start_problem(const space *space, problem *problem, error *error) {
    if (!problem_start(problem, space_subject(space), error)) return false;
    if (get_flag(space->description, "packed") && problem_field(problem, "packed"))
        problem_put_integer(problem, "packed", 1);
    FOR_ELEMENTS(field, json_object_get(space->description, "fields"))
        if (!problem_declare(problem, get_text(field, "name"), get_text(field, "text"),
                             get_flag(field, "word"), error))
            return false;
    return true;
}

/* ---- Requests to Lua ---- */

json_t *space_request(const problem *problem) {
    json_t *fields = json_array();
    for (int i = 0; i < problem->count; i++) {
        const field *field = &problem->fields[i];
        const bool open = field->role == FIELD_ARGUMENT;
        json_t *entry = json_pack("{ss}", "name", field->name);
        if (field->type == FIELD_WORD) put_text(entry, "word", field->word);
        if (field->type == FIELD_REAL) put_real(entry, "real", field->real);
        if (field->type == FIELD_INTEGER) {
            put_integer(entry, "low", open ? field_spec_of(problem, field)->low + 1 : field->low);
            put_integer(entry, "high", open ? field_spec_of(problem, field)->high : field->high);
        }
        json_array_append_new(fields, entry);
    }
    json_t *sizes = json_array();
    const derived_size *derived = problem->operation ? problem->operation->derived : NULL;
    for (; derived && derived->name; derived++)
        json_array_append_new(
            sizes, json_pack("{ss ss}", "name", derived->name, "formula", derived->formula));
    return json_pack("{so so}", "fields", fields, "derived", sizes);
}

static json_t *describe_gpu(const gpu *gpu) {
    return json_pack(
        "{so ss si si si si si si si si}", "name", json_text(gpu->model.name), "arch", gpu->arch,
        "capability", gpu->model.capability, "multiprocessors", gpu->model.multiprocessors,
        "max_threads_per_block", gpu->max_threads_per_block, "max_threads_per_multiprocessor",
        gpu->max_threads_per_multiprocessor, "max_shared_per_block", gpu->max_shared_per_block,
        "shared_per_multiprocessor", gpu->shared_per_multiprocessor, "registers_per_multiprocessor",
        gpu->registers_per_multiprocessor, "l2_bytes", gpu->l2_bytes);
}

bool space_parse_problem(const space *space, const char *text, problem *parsed, error *error) {
    if (!problem_parse(parsed, text, error)) return false;
    if (parsed->operation) return true;
    const problem stated = *parsed;
    if (!space_start_problem(space, parsed, error)) return false;
    parsed->for_energy = stated.for_energy;
    for (int i = 0; i < stated.count; i++) {
        char value[WORD_SIZE];
        field_format(&stated.fields[i], value);
        if (!problem_set(parsed, stated.fields[i].name, value, error)) return false;
    }
    return problem_complete(parsed, error);
}

bool space_work(space *space, const problem *problem, work *work, error *error) {
    if (space->op) {
        *work = space->op->work(problem);
        return true;
    }
    json_t *result = interpreter_call(space->lua, "work", space_request(problem), error);
    *work = (struct work){get_real(result, "flops"), get_real(result, "bytes"), UNIT_F32};
    json_decref(result);
    return result;
}

void family_push_call(lua_State *lua, const char *function, const family *family,
                      const point *point) {
    interpreter_push_function(lua, function);
    lua_pushinteger(lua, family->instance->id);
    lua_pushinteger(lua, family->number);
    lua_createtable(lua, family->param_count, 0);
    for (int i = 0; i < family->param_count; i++) {
        lua_pushinteger(lua, point->at[i] + 1);
        lua_rawseti(lua, -2, i + 1);
    }
}

typedef struct question {
    const char *function;
    const family *family;
    const point *point;
    int constraint;
    double answer;
} question;

static int answer_question(lua_State *lua) {
    question *question = lua_touserdata(lua, 1);
    family_push_call(lua, question->function, question->family, question->point);
    lua_pushinteger(lua, question->constraint + 1);
    lua_call(lua, 4, 1);
    question->answer = lua_isboolean(lua, -1) ? lua_toboolean(lua, -1) : lua_tonumber(lua, -1);
    return 0;
}

/* 0 once anything has failed. */
static double ask(const char *function, const family *family, const point *point, int constraint) {
    instance *instance = family->instance;
    question question = {function, family, point, constraint, 0};
    if (instance->failure.status == TUNE_OK)
        interpreter_protect(instance->space->lua, answer_question, &question, &instance->failure);
    return question.answer;
}

bool instance_ok(const instance *instance, error *error) {
    if (instance->failure.status != TUNE_OK) *error = instance->failure;
    return instance->failure.status == TUNE_OK;
}

/* ---- A family as a domain ---- */

static bool satisfies(const family *family, int index, const point *point) {
    const constraint *constraint = &family->constraints[index];
    if (!constraint->verdicts) return ask("satisfies", family, point, index) != 0;
    size_t slot = 0;
    for (int i = 0; i < constraint->read_count; i++) {
        const int axis = constraint->reads[i];
        slot = slot * json_array_size(family->params[axis].values) + point->at[axis];
    }
    uint8_t *verdict = &constraint->verdicts[slot];
    if (!*verdict) *verdict = ask("satisfies", family, point, index) != 0 ? 1 : 2;
    return *verdict == 1;
}

static bool allows(void *context, const point *point, int bound) {
    const family *family = context;
    const int fixed = bound > 0 ? family->params[bound - 1].fixed : -1;
    if (family->excluded || (fixed >= 0 && point->at[bound - 1] != fixed)) return false;
    for (int i = 0; i < family->constraint_count; i++) {
        constraint *constraint = &family->constraints[i];
        if (constraint->bound != bound || constraint->waived) continue;
        constraint->tested++;
        if (satisfies(family, i, point)) continue;
        constraint->rejected++;
        return false;
    }
    return true;
}

static double estimate(void *context, const point *point) {
    const double cost = ask("estimate", context, point, 0);
    return cost > 0 ? cost : 1;
}

static void read_constraint(const family *family, const json_t *description,
                            constraint *constraint) {
    const json_t *reads = json_object_get(description, "reads");
    double combinations = 1;
    constraint->name = get_text(description, "name");
    constraint->preference = get_flag(description, "preference");
    constraint->read_count = min_int((int)json_array_size(reads), MAX_AXES);
    for (int i = 0; i < constraint->read_count; i++) {
        const int axis = (int)json_integer_value(json_array_get(reads, (size_t)i)) - 1;
        constraint->reads[i] = axis;
        constraint->bound = max_int(constraint->bound, axis + 1);
        combinations *= (double)json_array_size(family->params[axis].values);
    }
    if (combinations <= MAX_VERDICTS) constraint->verdicts = allocate((size_t)combinations, 1);
}

static void read_family(instance *instance, const json_t *description, family *family) {
    const json_t *params = json_object_get(description, "params");
    const json_t *constraints = json_object_get(description, "constraints");
    const double max_spill = get_real(description, "max_spill");
    *family = (struct family){
        .instance = instance,
        .number = (int)get_integer(description, "number"),
        .name = get_text(description, "name"),
        .prune = get_flag(description, "prune"),
        .has_macros = get_flag(description, "defines"),
        .max_spill = isnan(max_spill) ? USUAL_MAX_SPILL : (int)fmin(fmax(max_spill, 0), INT32_MAX),
        .param_count = (int)json_array_size(params),
        .constraint_count = (int)json_array_size(constraints),
        .constraints = allocate(json_array_size(constraints), sizeof(constraint))};
    for (int i = 0; i < family->param_count; i++) {
        const json_t *each = json_array_get(params, (size_t)i);
        family->params[i] = (param){get_text(each, "name"), json_object_get(each, "values"),
                                    json_object_get(each, "texts"), -1};
    }
    for (int i = 0; i < family->constraint_count; i++)
        read_constraint(family, json_array_get(constraints, (size_t)i), &family->constraints[i]);
}

static axis axis_of(const param *param) {
    const size_t count = json_array_size(param->values);
    double *numbers = allocate(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++) {
        numbers[i] = json_number_value(json_array_get(param->values, i));
        if (json_is_number(json_array_get(param->values, i))) continue;
        free(numbers);
        return (axis){(int)count, NULL};
    }
    return (axis){(int)count, numbers};
}

static void read_families(instance *instance) {
    const json_t *families = json_object_get(instance->description, "families");
    const json_t *reference = json_object_get(instance->description, "reference");
    instance->family_count = (int)json_array_size(families);
    instance->families = allocate(json_array_size(families), sizeof(family));
    instance->domains = allocate(json_array_size(families), sizeof(domain));
    for (int i = 0; i < instance->family_count; i++) {
        const json_t *description = json_array_get(families, (size_t)i);
        family *family = &instance->families[i];
        domain *domain = &instance->domains[i];
        read_family(instance, description, family);
        *domain = (struct domain){.family = i,
                                  .axis_count = family->param_count,
                                  .allows = allows,
                                  .estimate = get_flag(description, "estimates") ? estimate : NULL,
                                  .context = family};
        for (int axis = 0; axis < domain->axis_count; axis++)
            domain->axes[axis] = axis_of(&family->params[axis]);
    }
    if (reference) read_family(instance, reference, &instance->reference);
}

/* ---- Instances ---- */

static json_t *builtin_buffers(const op *op, const problem *problem) {
    buffer_spec specs[MAX_BUFFERS];
    json_t *list = json_array();
    for (int i = 0, count = op ? op_buffers(problem, specs) : 0; i < count; i++)
        json_array_append_new(
            list, json_pack("{ss si}", "name", specs[i].name, "align", specs[i].alignment));
    return list;
}

static bool may_be_padded(const problem *problem) {
    tensor tensors[MAX_TENSORS];
    const int count = problem->operation && !problem_is_for_packed(problem)
                          ? problem_tensors(problem, tensors)
                          : 0;
    for (int i = 0; i < count; i++)
        if (tensors[i].spec.row_stride) return true;
    return false;
}

static char *declare_inputs(const op *op, const problem *problem, const json_t *buffers) {
    text plan = {0};
    text_add(&plan, "plan 1\n");
    FOR_ELEMENTS(buffer, buffers)
        text_add(&plan, "buffer %s %" PRId64 "\n", get_text(buffer, "name"),
                 get_integer(buffer, "align"));
    for (int i = 0; i < problem->count; i++) {
        const field *field = &problem->fields[i];
        char value[WORD_SIZE];
        field_format(field, value);
        if (field->role == FIELD_SIZE)
            text_add(&plan, "integer %s %" PRId64 " %" PRId64 " 1 %s\n", field->name, field->low,
                     field->high, field->low == field->high ? "optional" : "required");
        if (!op && field->type == FIELD_REAL)
            text_add(&plan, "real %s %s any\n", field->name, value);
    }
    if (op) op_declare_arguments(problem, &plan);
    return text_take(&plan);
}

instance *instance_create(space *space, const problem *problem, const gpu *gpu, error *error) {
    json_t *request = space_request(problem);
    json_auto_t *buffers = builtin_buffers(space->op, problem);
    json_object_set_new(request, "gpu", describe_gpu(gpu));
    json_object_set(request, "buffers", buffers);
    put_flag(request, "may_be_padded", may_be_padded(problem));
    json_t *description = interpreter_call(space->lua, "bind", request, error);
    instance *instance = description ? allocate(1, sizeof *instance) : NULL;
    if (instance) {
        *instance = (struct instance){.space = space,
                                      .problem = *problem,
                                      .gpu = gpu,
                                      .id = (int)get_integer(description, "id"),
                                      .description = description,
                                      .harness = json_object_get(description, "harness")};
        instance->inputs =
            declare_inputs(space->op, problem,
                           space->op ? buffers : json_object_get(instance->harness, "buffers"));
        read_families(instance);
    }
    return instance;
}

static void free_constraints(family *family) {
    for (int i = 0; i < family->constraint_count; i++) free(family->constraints[i].verdicts);
    free(family->constraints);
}

void instance_free(instance *instance) {
    if (!instance) return;
    for (int i = 0; i < instance->family_count; i++) {
        free_constraints(&instance->families[i]);
        for (int axis = 0; axis < instance->domains[i].axis_count; axis++)
            free((void *)instance->domains[i].axes[axis].numbers);
    }
    free_constraints(&instance->reference);
    /* If this fails, Lua only keeps the binding until the space is freed. */
    json_decref(interpreter_call(instance->space->lua, "release", json_integer(instance->id),
                                 &instance->failure));
    json_decref(instance->description);
    free(instance->families);
    free(instance->domains);
    free(instance->inputs);
    free(instance);
}

/* The constraint that rejected the greatest share of what it saw. */
static const constraint *strictest(const family *family) {
    const constraint *found = NULL;
    for (int i = 0; i < family->constraint_count; i++) {
        const constraint *each = &family->constraints[i];
        if (each->rejected > 0 && (!found || (double)each->rejected / (double)each->tested >
                                                 (double)found->rejected / (double)found->tested))
            found = each;
    }
    return found;
}

void instance_explain_empty(const instance *instance, error *error) {
    const problem_words key = problem_text(&instance->problem, PROBLEM_KEY);
    const space *space = instance->space;
    if (instance->family_count == 0) {
        error_set(error, TUNE_MISS, "%s: no family applies to %s on %s", space->path, key.text,
                  instance->gpu->arch);
        return;
    }
    error_set(error, TUNE_MISS, "%s: no candidate is valid for %s", space->path, key.text);
    for (int i = 0; i < instance->family_count; i++) {
        const constraint *constraint = strictest(&instance->families[i]);
        if (constraint)
            error_append(error, "\n  %s: \"%s\" rejected %" PRId64 " of %" PRId64 ".",
                         instance->families[i].name, constraint->name, constraint->rejected,
                         constraint->tested);
    }
    error_append(error, " Loosen it, or see `tune space %s --why`.",
                 space->op ? operation_short_name(space->op->operation) : "kernel");
}
