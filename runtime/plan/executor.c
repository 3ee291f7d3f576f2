#include "runtime/plan/executor.h"

#include "runtime/plan/tensor_map.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct executor {
    const plan *plan;
    CUmodule module;
    CUdeviceptr tables[MAX_TABLES];
    pthread_mutex_t lock; /* held while a function's shared-memory limit rises */
    struct loaded_step {
        CUfunction function;
        _Atomic int64_t shared_limit;
        CUdeviceptr symbol;
        size_t symbol_bytes;
    } steps[MAX_STEPS];
};

/* ---- Loading ---- */

/* Allocating, loading or freeing would otherwise end a capture that any thread has in progress.
 * Call it twice with the same variable: the second call puts the thread's own mode back. */
static bool swap_capture_mode(CUstreamCaptureMode *mode, error *error) {
    return CU(error, cuThreadExchangeStreamCaptureMode, mode);
}

static bool fill_memory(CUdeviceptr memory, const void *data, size_t bytes, error *error) {
    CUstream stream;
    if (bytes == 0) return true;
    if (!CU(error, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING)) return false;
    const bool ok = (data ? CU(error, cuMemcpyHtoDAsync, memory, data, bytes, stream)
                          : CU(error, cuMemsetD8Async, memory, 0, bytes, stream)) &&
                    CU(error, cuStreamSynchronize, stream);
    return CU(error, cuStreamDestroy, stream) && ok;
}

bool device_memory_create(size_t bytes, const void *data, size_t filled, CUdeviceptr *memory,
                          error *error) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    *memory = 0;
    if (!swap_capture_mode(&mode, error)) return false;
    const bool ok =
        CU(error, cuMemAlloc, memory, bytes) && fill_memory(*memory, data, filled, error);
    if (!ok && *memory) {
        driver.cuMemFree(*memory);
        *memory = 0;
    }
    return swap_capture_mode(&mode, error) && ok;
}

bool device_memory_read(CUdeviceptr memory, void *data, size_t bytes, CUstream stream,
                        error *error) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (!swap_capture_mode(&mode, error)) return false;
    const bool ok = CU(error, cuMemcpyDtoHAsync, data, memory, bytes, stream) &&
                    CU(error, cuStreamSynchronize, stream);
    return swap_capture_mode(&mode, error) && ok;
}

/* Freeing fails only when the context is gone, and then so is what it would free. */
void device_memory_free(CUdeviceptr memory) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (!memory || driver.cuThreadExchangeStreamCaptureMode(&mode) != CUDA_SUCCESS) return;
    driver.cuMemFree(memory);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
}

static bool load_step(executor *executor, int index, error *error) {
    const plan_step *step = &executor->plan->steps[index];
    struct loaded_step *loaded = &executor->steps[index];
    if (step->kind == STEP_MEMSET) return true;
    if (step->kind == STEP_COPY)
        return CU(error, cuModuleGetGlobal, &loaded->symbol, &loaded->symbol_bytes,
                  executor->module, step->symbol);
    return CU(error, cuModuleGetFunction, &loaded->function, executor->module, step->symbol) &&
           (step->carveout < 0 ||
            CU(error, cuFuncSetAttribute, loaded->function,
               CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, step->carveout));
}

static bool load_all(executor *executor, const void *image, error *error) {
    const plan *plan = executor->plan;
    if (!CU(error, cuModuleLoadData, &executor->module, image)) return false;
    for (int i = 0; i < plan->step_count; i++)
        if (!load_step(executor, i, error)) return fail_in(error, "step %d: ", i + 1);
    for (int i = 0; i < plan->table_count; i++) {
        const plan_table *table = &plan->tables[i];
        if (!device_memory_create(table->bytes, table->data, table->bytes, &executor->tables[i],
                                  error))
            return false;
    }
    return true;
}

executor *executor_load(const plan *plan, const void *image, error *error) {
    executor *executor = malloc(sizeof *executor);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (executor) *executor = (struct executor){.plan = plan, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!(executor ? swap_capture_mode(&mode, error) : fail_memory(error))) {
        free(executor);
        return NULL;
    }
    if (!load_all(executor, image, error)) {
        executor_free(executor);
        executor = NULL;
    }
    if (swap_capture_mode(&mode, error)) return executor;
    executor_free(executor);
    return NULL;
}

void executor_free(executor *executor) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (!executor) return;
    for (int i = 0; i < MAX_TABLES; i++) device_memory_free(executor->tables[i]);
    if (executor->module && driver.cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS) {
        driver.cuModuleUnload(executor->module);
        driver.cuThreadExchangeStreamCaptureMode(&mode);
    }
    free(executor);
}

/* ---- Running ---- */

typedef struct run {
    executor *executor;
    const binding *binding;
    CUdeviceptr workspace;
    CUstream stream;
    bool valid; /* cleared, with the error set, by a value that does not fit its place */
    error *error;
} run;

static void reject(run *run, bool computed, int64_t value, int64_t low, int64_t high,
                   const char *what) {
    if (!run->valid) return;
    run->valid = computed ? refuse(run->error, "%s of %" PRId64 " is outside %" PRId64 "..%" PRId64,
                                   what, value, low, high)
                          : refuse(run->error, "%s overflows or divides by 0", what);
}

static inline int64_t evaluate(run *run, expression root, int64_t low, int64_t high,
                               const char *what) {
    bool computed = true;
    const int64_t value =
        expression_value(&run->executor->plan->expressions, root, run->binding->values, &computed);
    if (!computed || value < low || value > high) reject(run, computed, value, low, high, what);
    return value;
}

static unsigned dimension(run *run, expression root, const char *what) {
    return (unsigned)evaluate(run, root, 1, INT32_MAX, what);
}

static CUdeviceptr resolve(run *run, const plan_address *address) {
    const CUdeviceptr base = address->space == IN_WORKSPACE ? run->workspace
                             : address->space == IN_TABLE
                                 ? run->executor->tables[address->index]
                                 : (CUdeviceptr)run->binding->values[address->index];
    return base + (CUdeviceptr)evaluate(run, address->offset, 0, INT64_MAX, "an offset");
}

static void encode_tensor_map(run *run, const plan_tensor_map *recipe, CUtensorMap *map) {
    tensor_layout layout = {.element = recipe->element,
                            .swizzle = recipe->swizzle,
                            .l2_fetch = recipe->l2_fetch,
                            .rank = recipe->rank};
    for (int i = 0; i < recipe->rank; i++) {
        layout.extent[i] =
            (cuuint64_t)evaluate(run, recipe->extent[i], 1, 1LL << 32, "a tensor's extent");
        layout.stride[i] =
            (cuuint64_t)evaluate(run, recipe->stride[i], 0, 1LL << 40, "a tensor's stride");
        layout.box[i] = (cuuint32_t)evaluate(run, recipe->box[i], 1, 256, "a tensor map's box");
        layout.step[i] = (cuuint32_t)evaluate(run, recipe->step[i], 1, 8, "a tensor map's step");
    }
    const CUdeviceptr base = resolve(run, &recipe->base);
    run->valid = run->valid && tensor_map_encode(&layout, base, map, run->error);
}

typedef union scalar {
    int64_t i64;
    uint32_t u32;
    float f32;
    double f64;
} scalar;

static scalar scalar_argument(run *run, const plan_argument *argument) {
    const expression integer = argument->integer;
    switch (argument->kind) {
    case PASS_POINTER: return (scalar){.i64 = (int64_t)resolve(run, &argument->address)};
    case PASS_I32:
        return (scalar){.u32 = (uint32_t)evaluate(run, integer, INT32_MIN, INT32_MAX, "an i32")};
    case PASS_U32: return (scalar){.u32 = (uint32_t)evaluate(run, integer, 0, UINT32_MAX, "a u32")};
    case PASS_I64: return (scalar){.i64 = evaluate(run, integer, INT64_MIN, INT64_MAX, "an i64")};
    case PASS_U64: return (scalar){.i64 = evaluate(run, integer, 0, INT64_MAX, "a u64")};
    default: break;
    }
    const double real =
        argument->index < 0 ? argument->real : binding_real(run->binding, argument->index);
    return argument->kind == PASS_F32 ? (scalar){.f32 = (float)real} : (scalar){.f64 = real};
}

/* The limit belongs to the function, which several steps may share, and only ever rises. */
static bool allow_shared(executor *executor, struct loaded_step *step, int64_t bytes,
                         error *error) {
    if (bytes <= step->shared_limit) return true;
    pthread_mutex_lock(&executor->lock);
    const bool rises = bytes > step->shared_limit;
    const bool ok = !rises || CU(error, cuFuncSetAttribute, step->function,
                                 CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)bytes);
    for (int i = 0; ok && rises && i < executor->plan->step_count; i++)
        if (executor->steps[i].function == step->function) executor->steps[i].shared_limit = bytes;
    pthread_mutex_unlock(&executor->lock);
    return ok;
}

static unsigned launch_attributes(run *run, const plan_step *step, CUlaunchAttribute list[3]) {
    unsigned count = 0;
    if (step->cluster[0]) {
        list[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        list[count].value.clusterDim.x = dimension(run, step->cluster[0], "a cluster");
        list[count].value.clusterDim.y = dimension(run, step->cluster[1], "a cluster");
        list[count++].value.clusterDim.z = dimension(run, step->cluster[2], "a cluster");
    }
    if (step->cooperative) {
        list[count].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        list[count++].value.cooperative = 1;
    }
    if (step->programmatic) {
        list[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        list[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    return count;
}

/* A step with all its values. */
typedef struct ready_step {
    CUlaunchConfig config;
    CUlaunchAttribute attributes[3];
    scalar scalars[MAX_ARGUMENTS];
    void *parameters[MAX_ARGUMENTS];
    CUdeviceptr address; /* these two of a memset or a copy */
    size_t bytes;
} ready_step;

static void ready_launch(run *run, const plan_step *step, CUtensorMap *maps, ready_step *ready) {
    for (int i = 0; i < step->argument_count; i++) {
        const plan_argument *argument = &step->arguments[i];
        if (argument->kind == PASS_TENSOR_MAP) {
            ready->parameters[i] = &maps[argument->index];
            encode_tensor_map(run, &run->executor->plan->tensor_maps[argument->index],
                              ready->parameters[i]);
        } else {
            ready->scalars[i] = scalar_argument(run, argument);
            ready->parameters[i] = &ready->scalars[i];
        }
    }
    ready->config = (CUlaunchConfig){.gridDimX = dimension(run, step->grid[0], "a grid"),
                                     .gridDimY = dimension(run, step->grid[1], "a grid"),
                                     .gridDimZ = dimension(run, step->grid[2], "a grid"),
                                     .blockDimX = dimension(run, step->block[0], "a block"),
                                     .blockDimY = dimension(run, step->block[1], "a block"),
                                     .blockDimZ = dimension(run, step->block[2], "a block"),
                                     .sharedMemBytes = (unsigned)evaluate(
                                         run, step->shared_bytes, 0, INT32_MAX, "shared memory"),
                                     .hStream = run->stream,
                                     .attrs = ready->attributes,
                                     .numAttrs = launch_attributes(run, step, ready->attributes)};
}

static void ready_transfer(run *run, const plan_step *step, const struct loaded_step *loaded,
                           ready_step *ready) {
    const int64_t room = step->kind == STEP_COPY ? (int64_t)loaded->symbol_bytes : INT64_MAX;
    ready->config = (CUlaunchConfig){0};
    ready->address = resolve(run, &step->address);
    ready->bytes = (size_t)evaluate(run, step->bytes, 0, room, "a byte count");
}

static bool queue_step(run *run, const plan_step *step, struct loaded_step *loaded,
                       ready_step *ready) {
    if (step->kind == STEP_COPY)
        return CU(run->error, cuMemcpyDtoDAsync, loaded->symbol, ready->address, ready->bytes,
                  run->stream);
    if (step->kind == STEP_MEMSET)
        return CU(run->error, cuMemsetD8Async, ready->address, (unsigned char)step->fill,
                  ready->bytes, run->stream);
    return allow_shared(run->executor, loaded, ready->config.sharedMemBytes, run->error) &&
           CU(run->error, cuLaunchKernelEx, &ready->config, loaded->function, ready->parameters,
              NULL);
}

/* Every step is worked out before any is queued, so that a value that does not fit launches
 * nothing. */
bool executor_run(executor *executor, const binding *binding, CUdeviceptr workspace,
                  CUstream stream, error *error) {
    run run = {executor, binding, workspace, stream, true, error};
    const plan_step *steps = executor->plan->steps;
    const int count = executor->plan->step_count;
    CUtensorMap maps[MAX_TENSOR_MAPS];
    ready_step ready[MAX_STEPS];
    for (int i = 0; i < count; i++) {
        if (steps[i].kind == STEP_LAUNCH) {
            ready_launch(&run, &steps[i], maps, &ready[i]);
        } else {
            ready_transfer(&run, &steps[i], &executor->steps[i], &ready[i]);
        }
    }
    for (int i = 0; run.valid && i < count; i++)
        run.valid = queue_step(&run, &steps[i], &executor->steps[i], &ready[i]);
    return run.valid;
}

bool executor_run_on_any(executor *executor, const binding *binding, CUdeviceptr workspace,
                         CUstream stream, error *error) {
    const plan *plan = executor->plan;
    if (plan->workspace_bytes && (!workspace || workspace % WORKSPACE_ALIGNMENT))
        return refuse(error, "the workspace is not aligned to %d bytes", WORKSPACE_ALIGNMENT);
    if (plan->zeroed_bytes && !CU(error, cuMemsetD8Async, workspace, 0, plan->zeroed_bytes, stream))
        return false;
    return executor_run(executor, binding, workspace, stream, error);
}
