/* The CUDA driver, loaded when first needed, so that programs start on machines without one. */
#pragma once

#include "runtime/base/error.h"

#include <cuda.h>

/* cuda.h renames many of these to versioned symbols; every driver for CUDA 12 has them all. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetUuid)                                                                             \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleGetGlobal)                                                                           \
    X(cuFuncSetAttribute)                                                                          \
    X(cuLaunchKernelEx)                                                                            \
    X(cuTensorMapEncodeTiled)                                                                      \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemGetInfo)                                                                                \
    X(cuMemsetD8Async)                                                                             \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuMemGetAllocationGranularity)                                                               \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAddressFree)                                                                            \
    X(cuMemCreate)                                                                                 \
    X(cuMemRelease)                                                                                \
    X(cuMemMap)                                                                                    \
    X(cuMemUnmap)                                                                                  \
    X(cuMemSetAccess)                                                                              \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamGetId)                                                                               \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuUserObjectCreate)                                                                          \
    X(cuUserObjectRelease)                                                                         \
    X(cuGraphRetainUserObject)                                                                     \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventRecord)

#define DECLARE_FUNCTION(name) __typeof__(name) *(name);

typedef struct driver_api {
    DRIVER_FUNCTIONS(DECLARE_FUNCTION)
    /* The header's versions of these two are missing from early CUDA 12 drivers. */
    CUresult (*event_elapsed_time)(float *, CUevent, CUevent);
    CUresult (*stream_capture_info)(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                    const CUgraphNode **, size_t *);
} driver_api;

/* Valid once driver_load has succeeded. */
extern driver_api driver;

/* Loads and initialises the driver, once. Fails with TUNE_NO_DRIVER. */
bool driver_load(error *error);

/* Turns a driver result into an error that names the call. */
bool driver_check(CUresult result, const char *call, error *error);
#define CU(error, function, ...) driver_check(driver.function(__VA_ARGS__), #function, (error))

/* Where a function of a shared library goes in a struct of pointers. */
typedef struct symbol {
    const char *name;
    size_t offset;
} symbol;

#define SYMBOL_NAME(name) #name
#define SYMBOL_OF(api, name) {SYMBOL_NAME(name), offsetof(api, name)},

/* Fills the struct `api` from an open library, or names the symbol that it lacks. */
bool symbols_bind(void *library, const char *label, const symbol *symbols, int count, void *api,
                  error *error);
