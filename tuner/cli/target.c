#include "tuner/cli/target.h"

#include "runtime/lookup.h"

#include <string.h>

static bool load_space(const arguments *arguments, target *target, error *error) {
    const op *op = op_of(operation_named(arguments->subject));
    const char *path = flag_text(arguments, "space");
    if (!path && !op) return refuse(error, "your own kernel needs --space FILE");
    target->space = space_load(path ? path : op->default_space, error);
    if (!target->space || target->space->op == op) return target->space;
    return refuse(error, "%s:%d: this space is for `%s`, not `%s`", path,
                  (int)get_integer(target->space->description, "line"),
                  target->space->op ? target->space->op->operation->name : USER_KERNEL,
                  arguments->subject);
}

static bool read_requests(const arguments *arguments, target *target, error *error) {
    request base = {0};
    const char *name, *shapes = flag_text(arguments, "shapes"),
                      *only = flag_text(arguments, "only");
    const json_t *value;
    if (!space_start_problem(target->space, &base.problem, error)) return false;
    json_object_foreach(arguments->fields, name, value)
        if (!problem_set(&base.problem, name, json_string_value(value), error)) return false;
    if (shapes)
        return shapes_read(shapes, &base.problem, &target->requests, error) &&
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

bool target_open(const arguments *arguments, target *target, error *error) {
    *target = (struct target){0};
    if (!arguments->subject && names_problems(arguments))
        return refuse(error, "name the operation that these flags are for, as in gemm");
    if (arguments->subject && arguments->command != COMMAND_LIST &&
        (!load_space(arguments, target, error) || !read_requests(arguments, target, error)))
        return false;
    return database_ok(&target->db, database_open(&target->db, flag_text(arguments, "db")), error);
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
        return database_ok(db, gpus_complete(db, &gpu->model), error);
    }
    if (!flag_device(arguments, &device, error)) return false;
    if (gpu_query(device, gpu, error)) return true;
    if (flag_text(arguments, "device") ||
        !database_ok(db, gpus_count(db, &stored, &gpu->model), error))
        return false;
    const bool takes_arch =
        arguments->command != COMMAND_BEST && arguments->command != COMMAND_DB_EXPORT;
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
