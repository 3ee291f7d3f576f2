// A CUDA driver for a small imaginary GPU that runs on the CPU. Device memory is host memory, work
// is done when it is queued, and a cubin is a shared library from the emulated NVRTC. EMULATED_GPU,
// EMULATED_CAPABILITY and EMULATED_MULTIPROCESSORS choose its name, architecture and size, and
// EMULATED_DRIVER its version. With EMULATED_SKIPS_LAUNCHES=1 kernels do not run, and any thread
// may call it. EMULATED_FIRST_GRAPH_STALL_MS holds up the first graph, as a busy machine might.
#include "machine.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>
#include <vector>

#undef cuEventElapsedTime

using emulated::Symbol;
using Graph = std::vector<std::function<void()>>;

extern "C" {
std::atomic<unsigned> emulated_shared_bytes; // for nvml.cpp
}

struct CUctx_st {};
struct CUstream_st {};
struct CUevent_st {
    long long nanoseconds;
};
struct CUuserObject_st {
    std::shared_ptr<void> held;
};
struct CUgraph_st : Graph {
    std::vector<std::shared_ptr<void>> held;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUfunc_st {
    const Symbol *symbol;
    unsigned shared_limit;
};
struct CUmod_st {
    void *library;
    int file;
    std::vector<std::unique_ptr<CUfunc_st>> functions;
};

namespace {

constexpr size_t PAGE = 4096;

int setting(const char *name, int usual) {
    const char *value = getenv(name);
    return value ? atoi(value) : usual;
}
int capability() { return setting("EMULATED_CAPABILITY", 75); }
size_t memory_bytes() { return size_t(setting("EMULATED_MEGABYTES", 1024)) << 20; }
int most_shared() { return (capability() == 90 ? 227 : 99) << 10; }

CUctx_st the_context;
thread_local CUcontext current;
thread_local std::vector<CUcontext> pushed;
CUgraph capture;
cuuint64_t captures;
bool capture_is_global, capture_is_broken;
thread_local CUstreamCaptureMode own_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

// A call that may wait for the GPU breaks a capture in any thread, unless its own thread is
// relaxed.
void disturb_capture() {
    if (capture && capture_is_global && own_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
        capture_is_broken = true;
}

// EMULATED_PEAK names a file, which gets the most bytes that were in use at once.
struct Ledger {
    std::mutex lock;
    std::map<CUdeviceptr, size_t> sizes;
    size_t used = 0, peak = 0;

    void add(CUdeviceptr address, size_t bytes) {
        const std::lock_guard<std::mutex> guard(lock);
        used += sizes[address] = bytes;
        if (used <= peak) return;
        peak = used;
        if (const char *path = getenv("EMULATED_PEAK")) std::ofstream(path) << peak;
    }

    void remove(CUdeviceptr address) {
        const std::lock_guard<std::mutex> guard(lock);
        used -= sizes[address];
        sizes.erase(address);
    }
} ledger;

void *host(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

template <typename T, typename U> CUresult give(T *out, U value) {
    *out = value;
    return CUDA_SUCCESS;
}

CUresult unless(bool failed, CUresult error = CUDA_ERROR_INVALID_VALUE) {
    return failed ? error : CUDA_SUCCESS;
}

template <typename T> CUresult destroy(T *object) {
    delete object;
    return CUDA_SUCCESS;
}

CUresult health = CUDA_SUCCESS;

CUresult queue(std::function<void()> work) {
    emulated::enqueue(std::move(work));
    return CUDA_SUCCESS;
}

} // namespace

void emulated::lose_context() { health = CUDA_ERROR_MISALIGNED_ADDRESS; }

void emulated::enqueue(std::function<void()> work) {
    if (capture) {
        capture->push_back(std::move(work));
    } else {
        work();
    }
}

extern "C" {

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) {
    return give(version, setting("EMULATED_DRIVER", 13000));
}
CUresult cuGetErrorName(CUresult, const char **name) { return give(name, "CUDA_ERROR_EMULATED"); }
CUresult cuGetErrorString(CUresult, const char **text) {
    return give(text, "the emulator refused");
}

// ---- The device and its context ----

CUresult cuDeviceGetCount(int *count) { return give(count, setting("EMULATED_DEVICES", 1)); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    return give(uuid, CUuuid{{char(device)}});
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
    const char *chosen = getenv("EMULATED_GPU");
    return unless(snprintf(name, size, "%s", chosen ? chosen : "NVIDIA E100") < 0);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, capability() / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, capability() % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return give(value, setting("EMULATED_MULTIPROCESSORS", 2));
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return give(value, 1024);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, most_shared());
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        return give(value, most_shared() + 1024);
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return give(value, 65536);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, 4096);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return give(value, 256);
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return give(value, 2000000);
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
    return give(context, &the_context);
}
CUresult cuCtxGetCurrent(CUcontext *context) { return give(context, current); }
CUresult cuCtxSetCurrent(CUcontext context) { return give(&current, context); }
CUresult cuCtxGetDevice(CUdevice *device) {
    return current ? give(device, 0) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuCtxGetId(CUcontext, unsigned long long *id) { return give(id, 1); }
CUresult cuCtxPushCurrent(CUcontext context) {
    pushed.push_back(current);
    return give(&current, context);
}
CUresult cuCtxPopCurrent(CUcontext *context) {
    if (context) *context = current;
    current = pushed.back();
    pushed.pop_back();
    return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }

// ---- Modules and launches ----

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    if (memcmp(image, ELFMAG, SELFMAG) != 0) return CUDA_ERROR_INVALID_IMAGE;
    const auto *header = static_cast<const Elf64_Ehdr *>(image);
    const ssize_t bytes = ssize_t(header->e_shoff + size_t(header->e_shnum) * header->e_shentsize);
    const int file = memfd_create("cubin", MFD_CLOEXEC);
    if (write(file, image, bytes) != bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    void *library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    return library ? give(module, new CUmod_st{library, file, {}}) : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleUnload(CUmodule module) {
    disturb_capture();
    dlclose(module->library);
    close(module->file);
    return destroy(module);
}

static const Symbol *find_symbol(CUmodule module, const char *name) {
    return static_cast<const Symbol *>(
        dlsym(module->library, (std::string("symbol_") + name).c_str()));
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    const Symbol *symbol = find_symbol(module, name);
    if (!symbol) return CUDA_ERROR_NOT_FOUND;
    return give(function, module->functions.emplace_back(new CUfunc_st{symbol, 48 << 10}).get());
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule module, const char *name) {
    const Symbol *symbol = find_symbol(module, name);
    if (!symbol) return CUDA_ERROR_NOT_FOUND;
    *bytes = symbol->bytes;
    return give(address, CUdeviceptr(symbol->address));
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute, CUfunction) { return give(value, 0); }

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        function->shared_limit = value;
    return unless(value > most_shared());
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **values,
                          void **) {
    static const bool skips = setting("EMULATED_SKIPS_LAUNCHES", 0);
    if (skips) return CUDA_SUCCESS;
    const CUlaunchConfig launch = *config;
    const Symbol *symbol = function->symbol;
    unsigned cluster = 1;
    for (unsigned i = 0; i < launch.numAttrs; i++)
        if (launch.attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            cluster = launch.attrs[i].value.clusterDim.x;
    if (cluster > (capability() >= 90 ? emulated::MOST_BLOCKS : 1) || launch.gridDimX % cluster)
        return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    if (launch.sharedMemBytes > function->shared_limit || launch.gridDimY > 65535 ||
        launch.gridDimZ > 65535 || launch.blockDimX * launch.blockDimY * launch.blockDimZ > 1024 ||
        launch.blockDimZ > 64)
        return CUDA_ERROR_INVALID_VALUE;
    struct alignas(64) Value {
        char bytes[1024];
    };
    std::vector<Value> copies(symbol->parameter_count);
    for (size_t i = 0; i < copies.size(); i++) {
        if (symbol->parameter_bytes[i] > sizeof(Value)) return CUDA_ERROR_INVALID_VALUE;
        memcpy(&copies[i], values[i], symbol->parameter_bytes[i]);
    }
    return queue([=]() mutable {
        void *pointers[32];
        emulated_shared_bytes = launch.sharedMemBytes;
        for (size_t i = 0; i < copies.size(); i++) pointers[i] = &copies[i];
        emulated::run_grid({{launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                            {launch.blockDimX, launch.blockDimY, launch.blockDimZ},
                            cluster,
                            launch.sharedMemBytes},
                           *symbol, pointers);
    });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *out, CUtensorMapDataType type, cuuint32_t rank,
                                void *base, const cuuint64_t *extent, const cuuint64_t *stride,
                                const cuuint32_t *box, const cuuint32_t *step,
                                CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
    emulated::TensorMap map = {};
    map.base = static_cast<char *>(base);
    map.rank = rank;
    map.swizzle = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle;
    map.rounds_to_tf32 = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
    map.stride[0] = type == CU_TENSOR_MAP_DATA_TYPE_UINT8    ? 1
                    : type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ? 2
                    : type == CU_TENSOR_MAP_DATA_TYPE_UINT64 ? 8
                                                             : 4;
    const uint64_t row_bytes = box[0] * map.stride[0];
    bool valid = capability() >= 90 && (uintptr_t(base) | row_bytes) % 16 == 0 &&
                 (!map.swizzle || row_bytes == map.swizzle);
    for (unsigned i = 0; i < rank; i++) {
        if (i > 0) map.stride[i] = stride[i - 1];
        map.extent[i] = extent[i], map.box[i] = box[i], map.step[i] = step[i];
        valid = valid && box[i] <= 256 && step[i] <= 8 && (i == 0 || map.stride[i] % 16 == 0);
    }
    memcpy(out, &map, sizeof map);
    return unless(!valid);
}

// ---- Memory ----

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    *total = memory_bytes();
    return give(available, memory_bytes() - std::min(ledger.used, memory_bytes()));
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    *address =
        bytes > memory_bytes() ? 0 : CUdeviceptr(aligned_alloc(256, (bytes + 255) / 256 * 256));
    disturb_capture();
    if (*address) ledger.add(*address, bytes);
    return unless(!*address, CUDA_ERROR_OUT_OF_MEMORY);
}

CUresult cuMemFree(CUdeviceptr address) {
    disturb_capture();
    ledger.remove(address);
    free(host(address));
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **memory, size_t bytes) {
    return cuMemAlloc(reinterpret_cast<CUdeviceptr *>(memory), bytes);
}
CUresult cuMemFreeHost(void *memory) { return cuMemFree(CUdeviceptr(memory)); }

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char byte, size_t bytes, CUstream) {
    return queue([=] { memset(host(address), byte, bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
    return queue([=] { memcpy(host(to), host(from), bytes); });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    return unless(!memcpy(host(to), from, bytes));
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    return unless(!memcpy(to, host(from), bytes));
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream) {
    return cuMemcpyHtoD(to, from, bytes);
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream) {
    return cuMemcpyDtoH(to, from, bytes);
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *,
                                       CUmemAllocationGranularity_flags) {
    return give(bytes, PAGE);
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
    void *memory =
        mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : give(address, CUdeviceptr(memory));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *pages, size_t bytes, const CUmemAllocationProp *,
                     unsigned long long) {
    return bytes > memory_bytes() ? CUDA_ERROR_OUT_OF_MEMORY : give(pages, 1);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *, size_t) {
    return unless(mprotect(host(address), bytes, PROT_READ | PROT_WRITE));
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
    return unless(munmap(host(address), bytes));
}
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }
CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle,
                  unsigned long long) {
    ledger.add(address, bytes);
    return CUDA_SUCCESS;
}
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
    ledger.remove(address);
    return unless(mprotect(host(address), bytes, PROT_NONE));
}

// ---- Streams, graphs and events ----

CUresult cuStreamCreate(CUstream *stream, unsigned) { return give(stream, new CUstream_st); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamSynchronize(CUstream) { return health; }
CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    return give(id, uintptr_t(stream));
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    std::swap(*mode, own_mode);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode mode) {
    captures++;
    capture_is_global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    capture_is_broken = false;
    return give(&capture, new CUgraph_st);
}

CUresult cuStreamEndCapture(CUstream, CUgraph *graph) {
    *graph = std::exchange(capture, nullptr);
    return unless(capture_is_broken, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *held, CUhostFn let_go, unsigned, unsigned) {
    return give(object, new CUuserObject_st{{held, let_go}});
}
CUresult cuUserObjectRelease(CUuserObject object, unsigned) { return destroy(object); }
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned, unsigned) {
    graph->held.push_back(object->held);
    return destroy(object);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **, size_t *) {
    if (id) *id = captures;
    if (graph) *graph = capture;
    return give(status, capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long) {
    return give(ready, new CUgraphExec_st{*graph});
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
    static int stall_ms = setting("EMULATED_FIRST_GRAPH_STALL_MS", 0);
    if (stall_ms) usleep(1000 * std::exchange(stall_ms, 0));
    for (const auto &work : *graph) work();
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }
CUresult cuEventCreate(CUevent *event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventRecord(CUevent event, CUstream) {
    return give(&event->nanoseconds, emulated::nanoseconds());
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return give(milliseconds, 1e-6F * float(end->nanoseconds - start->nanoseconds));
}

} // extern "C"
