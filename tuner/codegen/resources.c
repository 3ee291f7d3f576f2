#include "tuner/codegen/resources.h"

#include <math.h>

typedef struct sizes {
    const plan *plan;
    int64_t values[MAX_INPUTS];
} sizes;

static double value(const sizes *sizes, expression root) {
    bool valid = true;
    const int64_t result = expression_value(&sizes->plan->expressions, root, sizes->values, &valid);
    return valid ? (double)result : INFINITY;
}

static double volume(const sizes *sizes, const expression extent[3]) {
    return value(sizes, extent[0]) * value(sizes, extent[1]) * value(sizes, extent[2]);
}

static block_needs needs_of(const sizes *sizes, const plan_step *step, const json_t *kernel) {
    const double shared =
        value(sizes, step->shared_bytes) + (double)get_integer(kernel, "shared_bytes");
    return (block_needs){(int)fmax(fmin(volume(sizes, step->block), 1 << 30), 0),
                         (int)get_integer(kernel, "registers"),
                         (int)fmax(fmin(shared, 1 << 30), -1), (int)get_integer(kernel, "barriers"),
                         step->carveout};
}

static bool launch_fits(const sizes *sizes, const plan_step *step, const json_t *kernel,
                        const gpu *gpu, resources *used, error *reason) {
    const block_needs needs = needs_of(sizes, step, kernel);
    used->registers = max_int(used->registers, needs.registers);
    used->spill_bytes = max_int(used->spill_bytes, (int)get_integer(kernel, "spill_bytes"));
    used->shared_bytes = max_int(used->shared_bytes, needs.shared_bytes);
    used->serialised = used->serialised || get_flag(kernel, "serialised");

    if (needs.threads < 1 || needs.threads > gpu->max_threads_per_block)
        return refuse(reason, "a block of %d threads; the GPU allows 1 to %d", needs.threads,
                      gpu->max_threads_per_block);
    if (needs.shared_bytes < 0 || needs.shared_bytes > gpu->max_shared_per_block)
        return refuse(reason, "%d bytes of shared memory; the GPU allows %d", needs.shared_bytes,
                      gpu->max_shared_per_block);
    if (value(sizes, step->grid[0]) > INT32_MAX || value(sizes, step->grid[1]) > 65535 ||
        value(sizes, step->grid[2]) > 65535)
        return refuse(reason, "the grid is beyond 2147483647 x 65535 x 65535");
    const int resident = gpu_resident_blocks(gpu, &needs, (int[OCCUPANCY_LIMITS]){0});
    if (resident == 0)
        return refuse(reason, "%d threads of %d registers do not fit a multiprocessor",
                      needs.threads, needs.registers);
    return !step->cooperative ||
           volume(sizes, step->grid) <= resident * gpu->model.multiprocessors ||
           refuse(reason, "a cooperative grid of %.0f blocks; the GPU holds %d at once",
                  volume(sizes, step->grid), resident * gpu->model.multiprocessors);
}

static sizes largest_sizes(const plan *plan) {
    sizes sizes = {plan, {0}};
    for (int i = 0; i < plan->input_count; i++) {
        const plan_input *input = &plan->inputs[i];
        bool valid = true;
        sizes.values[i] = expression_value(
            &plan->expressions, input->optional ? input->low : input->high, sizes.values, &valid);
    }
    return sizes;
}

bool resources_fit(const candidate *candidate, const gpu *gpu, resources *used, error *reason) {
    *used = (resources){0};
    auto_plan *plan = plan_parse(candidate->plan, reason);
    if (!plan) return false;
    const sizes sizes = largest_sizes(plan);
    bool ok = true;
    for (const plan_step *step = plan->steps; ok && step < plan->steps + plan->step_count; step++)
        if (step->kind == STEP_LAUNCH)
            ok = launch_fits(&sizes, step, json_object_get(candidate->kernels, step->symbol), gpu,
                             used, reason);
    return ok;
}

static json_t *describe_launch(const sizes *sizes, const plan_step *step, const json_t *kernel,
                               const gpu *gpu) {
    const block_needs needs = needs_of(sizes, step, kernel);
    int limits[OCCUPANCY_LIMITS];
    const int resident = gpu_resident_blocks(gpu, &needs, limits),
              warps = (needs.threads + 31) / 32;
    const double blocks = volume(sizes, step->grid);
    json_t *limited_by = json_array();
    for (int i = 0; i < OCCUPANCY_LIMITS; i++)
        if (limits[i] == resident)
            json_array_append_new(limited_by, json_string(occupancy_limit_names[i]));
    return json_pack("{so sI si si si sI si sf so sf}", "entry", json_text(step->symbol), "blocks",
                     (json_int_t)blocks, "threads", needs.threads, "registers", needs.registers,
                     "shared_bytes", needs.shared_bytes, "spill_bytes",
                     (json_int_t)get_integer(kernel, "spill_bytes"), "resident_blocks", resident,
                     "occupancy", 32.0 * resident * warps / gpu->max_threads_per_multiprocessor,
                     "limited_by", limited_by, "waves",
                     blocks / resident / gpu->model.multiprocessors);
}

json_t *resources_describe(const candidate *candidate, const gpu *gpu, error *error) {
    auto_plan *plan = resources_fit(candidate, gpu, &(resources){0}, error)
                          ? plan_parse(candidate->plan, error)
                          : NULL;
    if (!plan) return NULL;
    const sizes sizes = largest_sizes(plan);
    json_t *launches = json_array();
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kind == STEP_LAUNCH)
            json_array_append_new(
                launches, describe_launch(&sizes, step,
                                          json_object_get(candidate->kernels, step->symbol), gpu));
    return launches;
}
