#include "tuner/codegen/resources.h"

#include "runtime/plan.h"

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

static bool launch_fits(const sizes *sizes, const plan_step *step, const json_t *kernel,
                        const gpu *gpu, resources *used, error *reason) {
    const double threads = volume(sizes, step->block);
    const double shared =
        value(sizes, step->shared_bytes) + (double)get_integer(kernel, "shared_bytes");
    const int registers = (int)get_integer(kernel, "registers");
    used->registers = max_int(used->registers, registers);
    used->spill_bytes = max_int(used->spill_bytes, (int)get_integer(kernel, "spill_bytes"));
    used->shared_bytes = (int)fmin(fmax(used->shared_bytes, shared), INT32_MAX);
    used->serialised = used->serialised || get_flag(kernel, "serialised");

    if (threads < 1 || threads > gpu->max_threads_per_block)
        return refuse(reason, "a block of %.0f threads; the GPU allows 1 to %d", threads,
                      gpu->max_threads_per_block);
    if (shared < 0 || shared > gpu->max_shared_per_block)
        return refuse(reason, "%.0f bytes of shared memory; the GPU allows %d", shared,
                      gpu->max_shared_per_block);
    if (value(sizes, step->grid[0]) > INT32_MAX || value(sizes, step->grid[1]) > 65535 ||
        value(sizes, step->grid[2]) > 65535)
        return refuse(reason, "the grid is beyond 2147483647 x 65535 x 65535");
    const int resident = gpu_resident_blocks(gpu, (int)threads, registers, (int)shared);
    if (resident == 0)
        return refuse(reason, "%.0f threads of %d registers do not fit a multiprocessor", threads,
                      registers);
    return !step->cooperative ||
           volume(sizes, step->grid) <= resident * gpu->model.multiprocessors ||
           refuse(reason, "a cooperative grid of %.0f blocks; the GPU holds %d at once",
                  volume(sizes, step->grid), resident * gpu->model.multiprocessors);
}

bool resources_fit(const candidate *candidate, const gpu *gpu, resources *used, error *reason) {
    *used = (resources){0};
    plan *plan = plan_parse(candidate->plan, reason);
    if (!plan) return false;
    sizes sizes = {plan, {0}};
    for (int i = 0; i < plan->input_count; i++) {
        const plan_input *input = &plan->inputs[i];
        bool valid = true;
        sizes.values[i] = expression_value(
            &plan->expressions, input->optional ? input->low : input->high, sizes.values, &valid);
    }
    bool ok = true;
    for (const plan_step *step = plan->steps; ok && step < plan->steps + plan->step_count; step++)
        if (step->kind == STEP_LAUNCH)
            ok = launch_fits(&sizes, step, json_object_get(candidate->kernels, step->symbol), gpu,
                             used, reason);
    plan_free(plan);
    return ok;
}
