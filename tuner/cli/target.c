#include "tuner/cli/target.h"

#include "tuner/base/files.h"
#include "tuner/base/numbers.h"
#include "tuner/base/warning.h"
#include "tuner/cli/headings.h"
#include "tuner/cli/missed.h"
#include "tuner/traces/traces.h"

#include <stdio.h>
#include <string.h>

/* --inputs and --reference-socket take the place of what the space declares. */
static bool supply(const arguments *arguments, space *space, error *error) {
    const char *inputs = flag_text(arguments, "inputs"),
               *socket = flag_text(arguments, "reference-socket");
    if (!inputs && !socket) return true;
    if (space->op) return refuse(error, "--inputs and --reference-socket are for your own kernel");
    json_auto_t *given = json_pack("{s{} ss*}", "inputs", "socket", socket);
    FOR_PIECES(path, inputs ? inputs : "", ",") {
        const char *name = strsep(&path, "=");
        if (inputs && !path) return refuse(error, "--inputs takes name=file.npy, not \"%s\"", name);
        if (path) put_text(json_object_get(given, "inputs"), name, path);
    }
    json_auto_t *done = interpreter_call(space->lua, "supply", json_incref(given), error);
    return done;
}

/* An installed command has the project's spaces in it, under their paths in the source tree. */
static space *load_named_space(const arguments *arguments, error *error) {
    const char *path = flag_text(arguments, "space");
    auto_free char *built_in = formatted("builtin:%s", path);
    space *space = space_load(!file_exists(path) && file_exists(built_in) ? built_in : path, error);
    const char *lack = space ? get_text(space->description, "lack") : "";
    const bool only_counts = arguments->command == COMMAND_SPACE;
    if (*lack && only_counts) warn("%s", lack);
    if (space && (!*lack || only_counts || refuse(error, "%s", lack)) &&
        supply(arguments, space, error))
        return space;
    space_free(space);
    return NULL;
}

static bool load_space(const arguments *arguments, const char *subject, target *target,
                       error *error) {
    const op *op = op_of(operation_named(subject));
    const char *path = flag_text(arguments, "space");
    if (!path && !op) return refuse(error, "your own kernel needs --space FILE");
    target->space =
        path ? load_named_space(arguments, error) : space_load_built_in(op->operation, error);
    if (!target->space || target->space->op == op) return target->space;
    return refuse(error, "%s:%d: this space is for `%s`, not `%s`", path,
                  (int)get_integer(target->space->description, "line"),
                  target->space->op ? target->space->op->operation->name : USER_KERNEL, subject);
}

static bool read_requests(const arguments *arguments, target *target, error *error) {
    request base = {0};
    const char *shapes = flag_text(arguments, "shapes"), *only = flag_text(arguments, "only");
    if (!space_start_problem(target->space, &base.problem, error)) return false;
    FOR_MEMBERS(name, value, arguments->fields)
        if (!problem_set_written(&base.problem, name, json_string_value(value), &(notation){0},
                                 error))
            return false;
    const operation *operation = base.problem.operation;
    const bool is_trace = shapes && operation && file_is_trace(shapes);
    if (is_trace && json_object_size(arguments->fields) > 0)
        return refuse(error, "%s gives whole problems, so no flag may set a field", shapes);
    if (shapes)
        return (is_trace ? trace_read(shapes, &operation, &target->requests, error)
                         : shapes_read(shapes, &base.problem, &target->requests, error)) &&
               (!only || shapes_keep(&target->requests, only, error));
    if (only) return refuse(error, "--only chooses among the rows of --shapes");
    if (!problem_complete(&base.problem, error)) return false;
    LIST_ADD(target->requests, base);
    return true;
}

bool names_problems(const arguments *arguments) {
    return json_object_size(arguments->fields) > 0 || flag_text(arguments, "shapes") ||
           flag_text(arguments, "only") || flag_text(arguments, "space");
}

static const operation *guess_operation(const char *shapes, error *error) {
    const operation *first = NULL;
    auto_free request_list requests = {0};
    if (!file_is_trace(shapes)) return headings_guess_operation(shapes, error);
    return trace_read(shapes, &first, &requests, error) ? first : NULL;
}

/* Without an operation, a table's columns or a space may still show which it is. */
bool target_open_space(const arguments *arguments, target *target, error *error) {
    const char *shapes = flag_text(arguments, "shapes"), *space = flag_text(arguments, "space");
    const char *subject = arguments->subject;
    if (!subject && space) target->space = load_named_space(arguments, error);
    if (!subject && space) return target->space;
    if (!subject && shapes) {
        const operation *guess = guess_operation(shapes, error);
        if (!guess) return false;
        subject = guess->name;
    }
    if (subject) return load_space(arguments, subject, target, error);
    return !names_problems(arguments) ||
           refuse(error, "name the operation that these flags are for, as in gemm");
}

bool target_open(const arguments *arguments, target *target, error *error) {
    *target = (struct target){0};
    const char *missed = flag_text(arguments, "missed");
    if (missed && (json_object_size(arguments->fields) > 0 || flag_text(arguments, "shapes") ||
                   flag_text(arguments, "only")))
        return refuse(error, "--missed names the problems, so no other flag may");
    if (arguments->command != COMMAND_LIST && !target_open_space(arguments, target, error))
        return false;
    if (!missed && target->space && !read_requests(arguments, target, error)) return false;
    if (!database_open(&target->db, flag_text(arguments, "db"), error)) return false;
    gpu_model gpu;
    int for_energy = 0;
    if (!flag_choice(arguments, "objective", objective_names, &for_energy, error) ||
        (missed &&
         !(target_model(arguments, target, &gpu, error) &&
           missed_read(missed, &target->db, &gpu, target->space, &target->requests, error))))
        return false;
    for (int i = 0; i < target->requests.count; i++)
        target->requests.items[i].problem.for_energy |= for_energy;
    return true;
}

bool target_use_space_for(target *target, const problem *problem, error *error) {
    const op *op = op_of(problem->operation);
    if (target->space && target->space->op == op) return true;
    space_free(target->space);
    target->space = space_load_built_in(op->operation, error);
    return target->space;
}

void target_close(target *target) {
    free(target->requests.items);
    space_free(target->space);
    database_close(&target->db);
}

/* Sets all of `gpu` unless the model comes from the database or from --gpu. */
static bool choose_gpu(const arguments *arguments, database *db, gpu *gpu, error *error) {
    const char *arch = flag_text(arguments, "arch"), *name = flag_text(arguments, "gpu");
    int device = 0;
    int64_t stored;
    *gpu = (struct gpu){0};
    if (arch && name) return refuse(error, "give --arch or --gpu, not both");
    if (arch) return gpu_assume(arch, gpu, error);
    if (name) {
        copy_text(gpu->model.name, sizeof gpu->model.name, name);
        return gpus_complete(db, &gpu->model, error);
    }
    if (!flag_device(arguments, &device, error)) return false;
    if (gpu_query(device, gpu, error)) return true;
    if (flag_text(arguments, "device") || !gpus_count(db, &stored, &gpu->model, error))
        return false;
    const bool takes_arch =
        arguments->command != COMMAND_BEST && arguments->command < COMMAND_DB_CHECK;
    error_append(error, "\n  Name one with %s.",
                 takes_arch ? "--arch, as in --arch sm_90a" : "--gpu");
    return stored == 1;
}

bool target_model(const arguments *arguments, target *target, gpu_model *model, error *error) {
    gpu gpu;
    const bool ok = choose_gpu(arguments, &target->db, &gpu, error);
    *model = gpu.model;
    return ok;
}

bool target_gpu(const arguments *arguments, target *target, gpu *gpu, error *error) {
    if (!choose_gpu(arguments, &target->db, gpu, error)) return false;
    const gpu_model model = gpu->model;
    return *gpu->arch || gpu_recall(&model, gpu, error);
}

bool gpu_is_named(const arguments *arguments, const char *gpu_name) {
    if (!flag_text(arguments, "gpu")) return true;
    FOR_PIECES(name, flag_text(arguments, "gpu"), ",")
        if (gpu_names_equal(name, gpu_name)) return true;
    return false;
}

bool winner_is_named(const arguments *arguments, const winner_row *winner) {
    char name[NAME_SIZE];
    copy_text(name, sizeof name, winner->key);
    name[strcspn(name, " ")] = '\0';
    return gpu_is_named(arguments, winner->gpu.name) &&
           (!arguments->subject ||
            strcmp(arguments->subject, operation_named(name) ? name : USER_KERNEL) == 0);
}

bool target_open_output(const arguments *arguments, const target *target, output *output,
                        error *error) {
    const char *path = flag_text(arguments, "out");
    if (path && files_are_one(path, target->db.path))
        return refuse(error, "--out names the database itself");
    return output_open(output, path, error);
}
