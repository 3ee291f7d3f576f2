#include "runtime/winners/kernel.h"

#include "runtime/winners/vetting.h"
#include "runtime/winners/workspace.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct instance {
    CUcontext context;
    unsigned long long context_id; /* unlike the handle, never reused */
    executor *executor;
    workspace *workspaces;
    CUdeviceptr stock[MAX_STOCK_KINDS];
    struct instance *next;
} instance;

struct code {
    plan *plan;
    void *image;
    char *config;
    pthread_mutex_t lock; /* guards the instances and their lists; it is not held during a launch */
    instance *instances;
};

static bool current_context(CUcontext *context, error *error) {
    return driver_load(error) && CU(error, cuCtxGetCurrent, context) &&
           (*context || fail(error, TUNE_NO_CONTEXT,
                             "this thread has no current CUDA context; "
                             "call cudaSetDevice or cuCtxSetCurrent first"));
}

bool current_device(int *device, error *error) {
    CUcontext context;
    if (!driver_load(error)) return false;
    if (driver.cuCtxGetDevice(device) == CUDA_SUCCESS) return true;
    return current_context(&context, error) && CU(error, cuCtxGetDevice, device);
}

code *code_create(const char *plan_text, const void *image, size_t image_bytes, const char *config,
                  error *error) {
    code *code = malloc(sizeof *code);
    if (code)
        *code = (struct code){.image = malloc(image_bytes),
                              .config = strdup(config),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    if ((code && code->image && code->config) || fail_memory(error)) {
        memcpy(code->image, image, image_bytes);
        code->plan = plan_parse(plan_text, error);
        if (code->plan) return code;
    }
    code_free(code);
    return NULL;
}

void kernel_init(tune_kernel *kernel, code *code, const problem *defaults) {
    *kernel = (tune_kernel){.code = code};
    if (!defaults) return;
    problem_bind(defaults, code->plan, &kernel->binding);
    if (defaults->operation && defaults->operation->stock)
        kernel->stock = defaults->operation->stock(defaults);
}

const plan *kernel_plan(const tune_kernel *kernel) { return kernel->code->plan; }

/* If the context has been destroyed or reset, its memory and modules went with it. */
static void instance_free(instance *instance) {
    unsigned long long id;
    const bool alive = driver.cuCtxGetId(instance->context, &id) == CUDA_SUCCESS &&
                       id == instance->context_id &&
                       driver.cuCtxPushCurrent(instance->context) == CUDA_SUCCESS;
    workspaces_free(instance->workspaces, alive);
    for (int i = 0; alive && i < MAX_STOCK_KINDS; i++) device_memory_free(instance->stock[i]);
    if (alive) {
        executor_free(instance->executor);
        driver.cuCtxPopCurrent(&instance->context);
    } else {
        free(instance->executor);
    }
    free(instance);
}

void code_free(code *code) {
    if (!code) return;
    for (instance *next, *each = code->instances; each; each = next) {
        next = each->next;
        instance_free(each);
    }
    plan_free(code->plan);
    free(code->image);
    free(code->config);
    free(code);
}

static instance *current_instance(code *code, error *error) {
    instance wanted = {.next = code->instances};
    if (!current_context(&wanted.context, error) ||
        !CU(error, cuCtxGetId, wanted.context, &wanted.context_id))
        return NULL;
    for (instance *each = code->instances; each; each = each->next)
        if (each->context_id == wanted.context_id) return each;

    instance *added = malloc(sizeof *added);
    if (added || fail_memory(error))
        wanted.executor = executor_load(code->plan, code->image, error);
    if (!added || !wanted.executor) {
        free(added);
        return NULL;
    }
    *added = wanted;
    return code->instances = added;
}

static bool add_stock(tune_kernel *kernel, instance *instance, error *error) {
    const stock_buffer *stock = &kernel->stock;
    const int input = stock->name ? plan_input_named(kernel->code->plan, stock->name) : -1;
    if (input < 0 || stock->kind < 0 || kernel->binding.given >> input & 1) return true;
    CUdeviceptr *memory = &instance->stock[stock->kind];
    if (!*memory) {
        const size_t bytes = stock->count * sizeof(float);
        float *values = malloc(bytes);
        if (!values) return fail_memory(error);
        stock->make(stock->kind, stock->count, values);
        const bool ok = device_memory_create(bytes, values, bytes, memory, error);
        free(values);
        if (!ok) return false;
    }
    const tune_argument argument = tune_buffer(stock->name, (const void *)(uintptr_t)*memory);
    binding_put(&kernel->binding, input, &argument);
    return true;
}

/* The binding is complete by now. */
static bool vet_stock(const tune_kernel *kernel, bool was_given, tune_stream stream, error *error) {
    const stock_buffer *stock = &kernel->stock;
    const int input = plan_input_named(kernel->code->plan, stock->name),
              varying = plan_input_named(kernel->code->plan, stock->varying);
    return vet_buffer(stock, varying < 0 ? stock->sizes[0] : kernel->binding.values[varying],
                      was_given ? (uint64_t)kernel->binding.values[input] : 0, kernel->stamp,
                      stream, error);
}

bool kernel_launch(tune_kernel *copy, void *callers, tune_stream stream, error *error) {
    const CUdeviceptr memory = (uintptr_t)callers;
    code *code = copy->code;
    workspace *own = NULL;
    const int vetted = copy->stock.vet ? plan_input_named(code->plan, copy->stock.name) : -1;
    const bool was_given = vetted >= 0 && copy->binding.given >> vetted & 1;
    pthread_mutex_lock(&code->lock);
    instance *instance = current_instance(code, error);
    bool ok = instance && add_stock(copy, instance, error) &&
              binding_finish(&copy->binding, code->plan, error);
    if (ok && !memory && code->plan->workspace_bytes) {
        own = workspace_for(&instance->workspaces, code->plan, stream, error);
        ok = own;
    }
    pthread_mutex_unlock(&code->lock);
    if (!ok || (vetted >= 0 && !vet_stock(copy, was_given, stream, error))) return false;
    if (!own) return executor_run_on_any(instance->executor, &copy->binding, memory, stream, error);
    pthread_mutex_lock(&own->in_use);
    ok = executor_run(instance->executor, &copy->binding, own->memory, stream, error);
    pthread_mutex_unlock(&own->in_use);
    return ok;
}

tune_status tune_launch(tune_kernel *kernel, const tune_argument *arguments, size_t count,
                        void *workspace, tune_stream stream) {
    error *error = error_of_thread();
    if (!kernel || (!arguments && count))
        return status_of(refuse(error, "tune_launch was given NULL"));
    tune_kernel copy = *kernel;
    return status_of(binding_add(&copy.binding, copy.code->plan, arguments, count, error) &&
                     kernel_launch(&copy, workspace, stream, error));
}

size_t tune_workspace_size(const tune_kernel *kernel) {
    return kernel ? kernel->code->plan->workspace_bytes : 0;
}

const char *tune_kernel_config(const tune_kernel *kernel) {
    return kernel ? kernel->code->config : "";
}
