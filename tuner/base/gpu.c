#include "tuner/base/gpu.h"

#include "runtime/base/driver.h"
#include "runtime/winners/lookup.h"
#include "tuner/base/memory.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct architecture {
    int capability, multiprocessors, threads, blocks, shared_kb, l2_mb;
    /* Per multiprocessor and boost clock. Hopper's tensor rate is three quarters of the nominal
     * 4,096, which is about what its power limit sustains. */
    int operations[UNIT_TENSOR_16 + 1];
} architecture;

static const architecture architectures[] = {{75, 40, 1024, 16, 64, 4, {128, 4, 1024}},
                                             {80, 108, 2048, 32, 164, 40, {128, 128, 2048}},
                                             {86, 84, 1536, 16, 100, 6, {256, 4, 1024}},
                                             {87, 16, 1536, 16, 164, 4, {256, 4, 2048}},
                                             {89, 142, 1536, 24, 100, 96, {256, 4, 1024}},
                                             {90, 132, 2048, 32, 228, 50, {256, 256, 3072}},
                                             {100, 148, 2048, 32, 228, 126, {256, 128, 8192}},
                                             {103, 148, 2048, 32, 228, 126, {256, 4, 8192}},
                                             {110, 20, 1536, 24, 228, 32, {256, 4, 8192}},
                                             {120, 170, 1536, 24, 100, 96, {256, 4, 1024}},
                                             {121, 48, 1536, 24, 100, 24, {256, 4, 1024}}};

static const architecture *architecture_of(int capability) {
    for (int i = 0; i < COUNT_OF(architectures); i++)
        if (architectures[i].capability == capability) return &architectures[i];
    return NULL;
}

/* From sm_80 on, the system keeps 1 KB of shared memory for each block. */
static int reserved_shared(int capability) { return capability >= 80 ? 1024 : 0; }

/* wgmma needs exactly sm_90a, and a cubin is for one GPU model anyway. */
static void name_target(gpu *gpu) {
    const int capability = gpu->model.capability;
    snprintf(gpu->arch, sizeof gpu->arch, "sm_%d%s", capability, capability == 90 ? "a" : "");
}

bool gpu_count(int *count, error *error) {
    return driver_load(error) && CU(error, cuDeviceGetCount, count) &&
           (*count > 0 || fail(error, TUNE_NO_DRIVER, "there is no GPU"));
}

bool gpu_query(int device, gpu *gpu, error *error) {
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &gpu->max_threads_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &gpu->max_threads_per_multiprocessor},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &gpu->max_shared_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &gpu->shared_per_multiprocessor},
        {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, &gpu->registers_per_multiprocessor},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &gpu->l2_bytes},
        {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, &gpu->clock_khz}};
    CUdevice handle;
    if (!gpu_model_of(device, &gpu->model, error) || !CU(error, cuDeviceGet, &handle, device))
        return false;
    for (int i = 0; i < COUNT_OF(wanted); i++)
        if (!CU(error, cuDeviceGetAttribute, wanted[i].value, wanted[i].attribute, handle))
            return false;
    name_target(gpu);
    return gpu->model.capability >= 75 ||
           fail(error, TUNE_NO_DRIVER, "%s is %s, and tune needs sm_75 or later", gpu->model.name,
                gpu->arch);
}

static void fill_typical(const architecture *typical, gpu *gpu) {
    *gpu = (struct gpu){.model = {"", typical->capability, typical->multiprocessors},
                        .max_threads_per_block = 1024,
                        .max_threads_per_multiprocessor = typical->threads,
                        .max_shared_per_block =
                            1024 * typical->shared_kb - reserved_shared(typical->capability),
                        .shared_per_multiprocessor = 1024 * typical->shared_kb,
                        .registers_per_multiprocessor = 65536,
                        .l2_bytes = typical->l2_mb << 20,
                        .clock_khz = 1800000};
    name_target(gpu);
}

bool gpu_assume(const char *arch, gpu *gpu, error *error) {
    error_set(error, TUNE_BAD_ARGUMENT, "unknown architecture \"%s\"; choose from", arch);
    for (int i = 0; i < COUNT_OF(architectures); i++) {
        fill_typical(&architectures[i], gpu);
        if (strcmp(arch, gpu->arch) == 0 || (gpu->model.capability == 90 && !strcmp(arch, "sm_90")))
            return copy_text(gpu->arch, NAME_SIZE, arch) &&
                   copy_text(gpu->model.name, GPU_NAME_SIZE, arch);
        error_append(error, " %s", gpu->arch);
    }
    return false;
}

bool gpu_recall(const gpu_model *model, gpu *gpu, error *error) {
    const architecture *typical = architecture_of(model->capability);
    if (!typical)
        return refuse(error, "the limits of %s are not known here; name an --arch", model->name);
    fill_typical(typical, gpu);
    gpu->model = *model;
    return true;
}

/* f32x3 costs at least one tf32 product and two of bf16. Before sm_80, tensor cores take only f16.
 */
double gpu_peak(const gpu *gpu, arithmetic_unit unit) {
    static const double of_16_bits[] = {
        [UNIT_BF16] = 1, [UNIT_TENSOR_8] = 2, [UNIT_TF32] = 0.5, [UNIT_F32X3] = 0.25};
    const architecture *known = architecture_of(gpu->model.capability);
    if (!known) return NAN;
    if (unit > UNIT_TENSOR_16 && known->capability < 80) unit = UNIT_F32;
    return 1e3 * gpu->clock_khz * gpu->model.multiprocessors *
           (unit > UNIT_TENSOR_16 ? known->operations[UNIT_TENSOR_16] * of_16_bits[unit]
                                  : known->operations[unit]);
}

const char *const occupancy_limit_names[] = {"registers", "shared memory", "threads", "barriers",
                                             "the most blocks"};

/* The cache is split at the first of these sizes that satisfies the carve-out and holds a block. */
static int shared_capacity(const gpu *gpu, int carveout, int footprint) {
    static const int kilobytes[] = {0, 8, 16, 32, 64, 100, 132, 164, 196};
    const int all = gpu->shared_per_multiprocessor;
    const int least = max_int(max_int(footprint, all / 100 * carveout),
                              gpu->model.capability == 75 ? 32 << 10 : 0);
    for (int i = 0; carveout >= 0 && i < COUNT_OF(kilobytes); i++)
        if (kilobytes[i] << 10 >= least) return min_int(kilobytes[i] << 10, all);
    return all;
}

/* A warp's registers come in units of 256 from one of four equal files. */
int gpu_resident_blocks(const gpu *gpu, const block_needs *needs, int limits[OCCUPANCY_LIMITS]) {
    const int capability = gpu->model.capability, warps = (needs->threads + 31) / 32;
    const architecture *known = architecture_of(capability);
    const int blocks = known ? known->blocks : 32;
    const int per_warp = (int)round_up(32 * (size_t)max_int(needs->registers, 1), 256);
    const int footprint =
        (int)round_up((size_t)needs->shared_bytes + (size_t)reserved_shared(capability),
                      capability == 75 ? 256 : 128);
    limits[0] = gpu->registers_per_multiprocessor / 4 / per_warp * 4 / warps;
    limits[1] = footprint ? shared_capacity(gpu, needs->carveout, footprint) / footprint : INT_MAX;
    limits[2] = gpu->max_threads_per_multiprocessor / 32 / warps;
    limits[3] = capability >= 90 && needs->barriers ? (blocks == 32 ? 64 : blocks) / needs->barriers
                                                    : INT_MAX;
    limits[4] = blocks;
    int least = blocks;
    for (int i = 0; i < OCCUPANCY_LIMITS; i++) least = min_int(least, limits[i]);
    return least;
}
