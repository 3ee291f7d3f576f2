/* Builds the conv1d baseline's plans with the real cuDNN and no GPU, which cuDNN allows given a
 * description of one. For each problem among the arguments, prints the numbers of the engines. */
#include "tuner/base/json.h"
#include "tuner/vendor/cudnn.c" /* NOLINT(bugprone-suspicious-include): to get between it and cuDNN */

#include <math.h>

enum { NO_CUDNN = 3 };

#if __has_include(<cudnn_graph.h>) && CUDNN_VERSION >= 90800

static const char HOPPER[] =
    "{\"deviceName\": \"NVIDIA H200\", \"deviceVer\": 900, \"driverVer\": 13000,"
    " \"cudaDeviceId\": 0, \"pciDeviceId\": 0, \"isTccDriver\": 0, \"supportCoopLaunch\": 1,"
    " \"multiProcessorCount\": 132, \"smClockRateKHz\": 1980000, \"memClockRateKHz\": 3201000,"
    " \"totalGlobalMem\": 150000000000, \"l2CacheSize\": 62914560, \"warpSize\": 32,"
    " \"maxCtasPerSM\": 32, \"maxThreadsPerSM\": 2048, \"maxRegistersPerSM\": 65536,"
    " \"maxThreadsPerBlock\": 1024, \"regsPerBlock\": 65536, \"maxSharedMemoryPerBlock\": 49152,"
    " \"maxSharedMemoryPerBlockOptin\": 232448, \"reservedSharedMemoryPerBlock\": 1024,"
    " \"oversizedSharedMemoryPerBlock\": 0, \"maxBlockSize\": [1024, 1024, 64],"
    " \"maxGridSize\": [2147483647, 65535, 65535]}";

static cudnn_api real;
static descriptor described;

static cudnnStatus_t set_described(descriptor on, cudnnBackendAttributeName_t name) {
    return real.cudnnBackendSetAttribute(on, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &described);
}

/* The description stands in for the handle. */
static cudnnStatus_t set_attribute(descriptor on, cudnnBackendAttributeName_t name,
                                   cudnnBackendAttributeType_t type, int64_t count,
                                   const void *values) {
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
        return set_described(on, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    const cudnnStatus_t status = name == CUDNN_ATTR_ENGINEHEUR_MODE
                                     ? set_described(on, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP)
                                     : CUDNN_STATUS_SUCCESS;
    return status ? status : real.cudnnBackendSetAttribute(on, name, type, count, values);
}

static cudnnStatus_t execute_nothing(cudnnHandle_t unused, descriptor plan, descriptor pack) {
    return !unused && plan && pack ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

static CUresult allocate_nothing(CUdeviceptr *address, size_t bytes) {
    *address = 0;
    return bytes > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult report_plenty(size_t *available, size_t *total) {
    *available = *total = 100ULL << 30;
    return CUDA_SUCCESS;
}

static bool stand_between(error *error) {
    const attribute text = ATTRIBUTE(DEVICEPROP_JSON_REPRESENTATION, CHAR, sizeof HOPPER, HOPPER);
    if (!load_library(error)) return false;
    real = api;
    api.cudnnBackendSetAttribute = set_attribute;
    api.cudnnBackendExecute = execute_nothing;
    driver.cuMemAlloc = allocate_nothing;
    driver.cuMemGetInfo = report_plenty;
    return DNN(error, cudnnBackendCreateDescriptor, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
               &described) &&
           fill(described, &text, 1, error);
}

static bool list_engines(convolution c, cudnn_pose pose, cudnn_quota quota, json_t *numbers,
                         error *error) {
    static const CUdeviceptr buffers[] = {256, 512, 768};
    int count;
    cudnn_engines *engines = cudnn_open(&c, pose, quota, &count, error);
    const bool ok = engines && cudnn_run(engines, 0, buffers, error);
    for (int i = 0; ok && i < count; i++)
        json_array_append_new(numbers, json_integer(engines->numbers[i]));
    cudnn_close(engines);
    return ok;
}

static bool print_engines(const char *words, error *error) {
    const cudnn_quota several = {3, MOST_PLANS, INFINITY}, one = {1, 1, INFINITY};
    json_t *row = json_array(), *column = json_array(), *reference = json_array();
    problem p;
    const bool ok =
        problem_parse(&p, words, error) &&
        list_engines(convolution_of(&p, false), AS_ONE_ROW, several, row, error) &&
        list_engines(convolution_of(&p, false), AS_ONE_COLUMN, several, column, error) &&
        list_engines(convolution_of(&p, true), AS_ONE_ROW, one, reference, error);
    json_print(json_pack("{so so so}", "row", row, "column", column, "reference", reference));
    return ok;
}

int main(int count, char **arguments) {
    error error;
    json_start();
    if (!stand_between(&error)) return NO_CUDNN;
    for (int i = 1; i < count; i++) {
        if (print_engines(arguments[i], &error)) continue;
        fprintf(stderr, "%s: %s\n", arguments[i], error.message);
        return 1;
    }
    return 0;
}

#else

int main(void) { return NO_CUDNN; }

#endif
