/* What the examples share: starting CUDA, and stopping at the first failure. */
#pragma once

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <tune.h>

static inline void check_cuda(CUresult result) {
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS) return;
    cuGetErrorName(result, &name);
    fprintf(stderr, "CUDA: %s\n", name);
    exit(1);
}

static inline void check_tune(tune_status status) {
    if (status == TUNE_OK) return;
    fprintf(stderr, "libtune: %s\n", tune_message());
    exit(1);
}

static inline void start_cuda(void) {
    CUdevice device;
    CUcontext context;
    check_cuda(cuInit(0));
    check_cuda(cuDeviceGet(&device, 0));
    check_cuda(cuDevicePrimaryCtxRetain(&context, device));
    check_cuda(cuCtxSetCurrent(context));
}

static inline long size_argument(const char *text, long least, long most) {
    char *end;
    const long size = strtol(text, &end, 10);
    if (!*end && size >= least && size <= most) return size;
    fprintf(stderr, "\"%s\" is not a size from %ld to %ld\n", text, least, most);
    exit(2);
}
