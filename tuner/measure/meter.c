/* The counter advances in steps, up to a tenth of a second apart. So power is taken between two of
 * its steps, which a second thread watches for while the first keeps the GPU busy. */
#include "tuner/measure/meter.h"

#include "tuner/base/process.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#define WARM_UP_S 0.05 /* the sensor lags behind the load */
#define LEAST_SPAN_S 0.15
#define LONGEST_WAIT_S 3.0
#define POLL_S 0.0005

#define UNREADABLE "the GPU's energy counter cannot be read: "

/* Not every toolkit has nvml.h. Each call returns 0 for success. */
typedef struct nvml_api {
    int (*nvmlInit_v2)(void);
    const char *(*nvmlErrorString)(int result);
    int (*nvmlDeviceGetHandleByUUID)(const char *uuid, void **gpu);
    int (*nvmlDeviceGetTotalEnergyConsumption)(void *gpu, unsigned long long *millijoules);
} nvml_api;

static nvml_api nvml;
static void *board;

static bool check(int result, error *error) {
    return result == 0 ||
           fail(error, TUNE_NO_DRIVER, UNREADABLE "%s", nvml.nvmlErrorString(result));
}

static bool read_counter(unsigned long long *millijoules, error *error) {
    return check(nvml.nvmlDeviceGetTotalEnergyConsumption(board, millijoules), error);
}

bool meter_open(const device *device, error *error) {
    static const symbol symbols[] = {SYMBOL_OF(nvml_api, nvmlInit_v2) SYMBOL_OF(
        nvml_api, nvmlErrorString) SYMBOL_OF(nvml_api, nvmlDeviceGetHandleByUUID)
                                         SYMBOL_OF(nvml_api, nvmlDeviceGetTotalEnergyConsumption)};
    CUdevice handle;
    CUuuid uuid;
    if (board) return read_counter(&(unsigned long long){0}, error);
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library)
        return fail(error, TUNE_NO_DRIVER,
                    UNREADABLE
                    "NVML (libnvidia-ml.so.1), which comes with the driver, was not found");
    if (!symbols_bind(library, "NVML", symbols, COUNT_OF(symbols), &nvml, error) ||
        !CU(error, cuDeviceGet, &handle, device->ordinal) ||
        !CU(error, cuDeviceGetUuid, &uuid, handle))
        return false;
    auto_free char *hex = in_hex(uuid.bytes, sizeof uuid.bytes),
                   *name = formatted("GPU-%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16,
                                     hex + 20);
    return check(nvml.nvmlInit_v2(), error) &&
           check(nvml.nvmlDeviceGetHandleByUUID(name, &board), error) &&
           read_counter(&(unsigned long long){0}, error);
}

typedef struct vigil {
    atomic_bool is_over;
    double watts;
    error failure;
} vigil;

/* Waits for the first step after `not_before`, and gives its time and the counter's new value. */
static bool await_step(double not_before, double *time, unsigned long long *millijoules,
                       error *error) {
    unsigned long long before;
    clock_sleep(fmax(not_before - clock_now(), 0));
    if (!read_counter(&before, error)) return false;
    for (*millijoules = before; *millijoules == before; *time = clock_now()) {
        if (clock_now() > not_before + LONGEST_WAIT_S)
            return fail(error, TUNE_NO_DRIVER, UNREADABLE "it does not advance");
        clock_sleep(POLL_S);
        if (!read_counter(millijoules, error)) return false;
    }
    return true;
}

static void *watch_counter(void *context) {
    vigil *vigil = context;
    double start, end;
    unsigned long long first, last;
    if (await_step(clock_now() + WARM_UP_S, &start, &first, &vigil->failure) &&
        await_step(start + LEAST_SPAN_S, &end, &last, &vigil->failure))
        vigil->watts = 1e-3 * (double)(last - first) / (end - start);
    vigil->is_over = true;
    return NULL;
}

bool meter_measure(device *device, stopwatch *watch, double *joules, error *error) {
    vigil vigil = {0};
    pthread_t watcher;
    double total_us = 0;
    int samples = 0;
    if (pthread_create(&watcher, NULL, watch_counter, &vigil) != 0)
        return fail(error, TUNE_SYSTEM_ERROR, "cannot start a thread");
    bool ok;
    do {
        double times_us[MAX_SAMPLES_AT_ONCE];
        const int count = watch->graph_s < 0.01 ? MAX_SAMPLES_AT_ONCE : 1;
        ok = stopwatch_sample(device, watch, count, times_us, error);
        for (int i = 0; ok && i < count; i++, samples++) total_us += times_us[i];
    } while (ok && !vigil.is_over);
    pthread_join(watcher, NULL);
    if (ok && vigil.failure.status != TUNE_OK) *error = vigil.failure;
    *joules = 1e-6 * vigil.watts * total_us / samples;
    return ok && vigil.failure.status == TUNE_OK;
}
