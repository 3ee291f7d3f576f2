#include "runtime/base/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

driver_api driver;

static error load_error;

bool symbols_bind(void *library, const char *label, const symbol *symbols, int count, void *api,
                  error *error) {
    for (int i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return fail(error, TUNE_NO_DRIVER, "%s has no %s: CUDA 12 or later is needed", label,
                        symbols[i].name);
        memcpy((char *)api + symbols[i].offset, &function, sizeof function);
    }
    return true;
}

static void load(void) {
#define DRIVER_SYMBOL(name) SYMBOL_OF(driver_api, name)
    static const symbol symbols[] = {
        {"cuEventElapsedTime", offsetof(driver_api, event_elapsed_time)},
        {"cuStreamGetCaptureInfo_v2", offsetof(driver_api, stream_capture_info)},
        DRIVER_FUNCTIONS(DRIVER_SYMBOL)
    };
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        error_set(&load_error, TUNE_NO_DRIVER,
                  "no GPU: the NVIDIA driver (libcuda.so.1) is not installed");
    } else if (symbols_bind(library, "the NVIDIA driver", symbols, COUNT_OF(symbols), &driver,
                            &load_error) &&
               !CU(&load_error, cuInit, 0)) {
        load_error.status = TUNE_NO_DRIVER;
        error_prefix(&load_error, "no GPU: ");
    }
}

bool driver_load(error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (load_error.status != TUNE_OK) *error = load_error;
    return load_error.status == TUNE_OK;
}

bool driver_check(CUresult result, const char *call, error *error) {
    if (result == CUDA_SUCCESS) return true;
    const char *name, *meaning;
    if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS) name = "unknown to the driver";
    if (driver.cuGetErrorString(result, &meaning) != CUDA_SUCCESS) meaning = "failed";
    return fail(error, result == CUDA_ERROR_OUT_OF_MEMORY ? TUNE_OUT_OF_MEMORY : TUNE_CUDA_ERROR,
                "%s: %s (%s)", call, meaning, name);
}
