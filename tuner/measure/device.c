#include "tuner/measure/device.h"

#include <assert.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

enum { THREADS = 256, BLOCKS_PER_MULTIPROCESSOR = 8 };

static void end_worker(int signal_number) {
    (void)signal_number;
    _exit(TIMEOUT_EXIT_STATUS);
}

bool device_open(device *device, int ordinal, error *error) {
    CUdevice handle;
    CUcontext context;
    device->ordinal = ordinal;
    signal(SIGALRM, end_worker);
    bool ok = gpu_query(ordinal, &device->gpu, error) && CU(error, cuDeviceGet, &handle, ordinal) &&
              CU(error, cuDevicePrimaryCtxRetain, &context, handle) &&
              CU(error, cuCtxSetCurrent, context) &&
              CU(error, cuStreamCreate, &device->stream, CU_STREAM_NON_BLOCKING) &&
              CU(error, cuMemAlloc, &device->findings, MAX_FINDINGS * sizeof(findings));
    for (int i = 0; ok && i < COUNT_OF(device->events); i++)
        ok = CU(error, cuEventCreate, &device->events[i], CU_EVENT_DEFAULT);
    return ok;
}

bool device_load_checks(device *device, const void *cubin, error *error) {
    if (!CU(error, cuModuleLoadData, &device->module, cubin)) {
        error->status = TUNE_NO_DRIVER;
        error_append(error, "; the driver may be older than the toolkit: see `tune doctor`");
        return false;
    }
    return CU(error, cuModuleGetFunction, &device->fill, device->module, "fill") &&
           CU(error, cuModuleGetFunction, &device->convert, device->module, "convert") &&
           CU(error, cuModuleGetFunction, &device->checksum, device->module, "checksum") &&
           CU(error, cuModuleGetFunction, &device->compare, device->module, "compare") &&
           CU(error, cuModuleGetFunction, &device->compare_frames, device->module,
              "compare_frames") &&
           CU(error, cuModuleGetFunction, &device->watch, device->module, "watch") &&
           CU(error, cuModuleGetFunction, &device->copy, device->module, "copy");
}

bool device_sync(device *device, error *error) {
    return CU(error, cuStreamSynchronize, device->stream);
}

void device_set_alarm(double seconds) {
    const time_t whole = (time_t)seconds;
    const struct itimerval timer = {{0, 0},
                                    {whole, (suseconds_t)(1e6 * (seconds - (double)whole))}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

bool device_is_healthy(device *device, error *error) {
    return driver_check(driver.cuStreamSynchronize(device->stream), "the kernel faulted", error);
}

void device_release(CUdeviceptr memory) {
    if (memory) driver.cuMemFree(memory);
}

static bool launch_with(device *device, CUfunction function, size_t blocks, void **parameters,
                        error *error) {
    const CUlaunchConfig config = {
        blocks ? (unsigned)blocks : 1, 1, 1, THREADS, 1, 1, 0, device->stream, NULL, 0};
    return CU(error, cuLaunchKernelEx, &config, function, parameters, NULL);
}

static bool launch(device *device, CUfunction function, size_t blocks, kernel_word *words,
                   int count, error *error) {
    void *parameters[12];
    assert(count <= COUNT_OF(parameters));
    for (int i = 0; i < count; i++) parameters[i] = &words[i];
    return launch_with(device, function, blocks, parameters, error);
}

/* For kernels that loop over their elements. */
static size_t blocks_for(const device *device, int64_t count) {
    const size_t needed = ((size_t)count + THREADS - 1) / THREADS;
    const size_t most = (size_t)device->gpu.model.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    return needed < most ? needed : most;
}

bool device_set(device *device, CUdeviceptr memory, int byte, size_t bytes, error *error) {
    return bytes == 0 ||
           CU(error, cuMemsetD8Async, memory, (unsigned char)byte, bytes, device->stream);
}

bool device_copy(device *device, CUdeviceptr from, CUdeviceptr to, size_t bytes, error *error) {
    kernel_word words[] = {{from}, {to}, {bytes / 16}};
    return launch(device, device->copy, (bytes / 16 + THREADS - 1) / THREADS, words,
                  COUNT_OF(words), error);
}

bool device_fill(device *device, const buffer_spec *spec, CUdeviceptr memory, data_pass pass,
                 uint64_t seed, error *error) {
    const int64_t count = buffer_count(spec);
    if (spec->start.kind == START_POISON) return true;
    if (spec->start.kind == START_MADE) {
        double *values = allocate((size_t)count, sizeof *values);
        spec->start.make(spec, pass, values);
        const bool ok = device_upload(device, values, TUNE_F64, memory, spec->type, count, error);
        free(values);
        return ok;
    }
    if (spec->start.kind == START_DATA)
        return device_upload(device, spec->start.data, spec->start.data_type, memory, spec->type,
                             count, error);
    kernel_word words[] = {{memory},
                           {spec->type},
                           {(uint64_t)count},
                           {(uint64_t)spec->columns},
                           {(uint64_t)spec->stride},
                           {(uint64_t)spec->rows},
                           {(uint64_t)spec->plane_stride},
                           {.real = spec->start.low},
                           {.real = spec->start.high},
                           {pass == PASS_SIGNS},
                           {seed}};
    return launch(device, device->fill, blocks_for(device, count), words, COUNT_OF(words), error);
}

bool device_convert(device *device, CUdeviceptr from, tune_dtype from_type, CUdeviceptr to,
                    tune_dtype to_type, int64_t count, error *error) {
    kernel_word words[] = {{from}, {from_type}, {to}, {to_type}, {(uint64_t)count}};
    return launch(device, device->convert, blocks_for(device, count), words, COUNT_OF(words),
                  error);
}

bool device_upload(device *device, const void *from, tune_dtype from_type, CUdeviceptr to,
                   tune_dtype to_type, int64_t count, error *error) {
    const size_t bytes = (size_t)count * type_bytes(from_type);
    CUdeviceptr staged = 0;
    const bool ok = CU(error, cuMemAlloc, &staged, bytes) &&
                    CU(error, cuMemcpyHtoDAsync, staged, from, bytes, device->stream) &&
                    device_convert(device, staged, from_type, to, to_type, count, error) &&
                    device_sync(device, error);
    device_release(staged);
    return ok;
}

bool device_widen(device *device, const buffer_spec *spec, CUdeviceptr from, CUdeviceptr to,
                  error *error) {
    return device_convert(device, from, spec->type, to, expected_type(spec->type),
                          buffer_span(spec), error);
}

bool device_run_reference(device *device, void **parameters, error *error) {
    CUfunction reference;
    return CU(error, cuModuleGetFunction, &reference, device->module, "reference") &&
           launch_with(device, reference, blocks_for(device, INT32_MAX), parameters, error);
}

static CUdeviceptr findings_in(const device *device, int slot) {
    return device->findings + (size_t)slot * sizeof(findings);
}

bool device_clear_findings(device *device, error *error) {
    return device_set(device, device->findings, 0, MAX_FINDINGS * sizeof(findings), error);
}

bool device_checksum(device *device, CUdeviceptr memory, size_t bytes, int slot, error *error) {
    kernel_word words[] = {{memory}, {bytes / 8}, {findings_in(device, slot)}};
    return launch(device, device->checksum, blocks_for(device, (int64_t)bytes / 8), words,
                  COUNT_OF(words), error);
}

bool device_compare(device *device, CUdeviceptr actual, tune_dtype type, CUdeviceptr expected,
                    int64_t count, tolerance tolerance, int slot, error *error) {
    if (tolerance.frame.bins) {
        const int64_t frames = count / tolerance.frame.bins / tolerance.frame.parts;
        kernel_word words[] = {{actual},
                               {type},
                               {expected},
                               {(uint64_t)frames},
                               {(uint64_t)tolerance.frame.bins},
                               {(uint64_t)tolerance.frame.parts},
                               {(uint64_t)tolerance.frame.interleaved},
                               {.real = tolerance.relative},
                               {.real = tolerance.absolute},
                               {findings_in(device, slot)}};
        return launch(device, device->compare_frames, blocks_for(device, 32 * frames), words,
                      COUNT_OF(words), error);
    }
    kernel_word words[] = {{actual},
                           {type},
                           {expected},
                           {expected_type(type)},
                           {(uint64_t)count},
                           {.real = tolerance.relative},
                           {.real = tolerance.absolute},
                           {tolerance.exact},
                           {findings_in(device, slot)}};
    return launch(device, device->compare, blocks_for(device, count), words, COUNT_OF(words),
                  error);
}

bool device_read(device *device, CUdeviceptr memory, void *host, size_t bytes, error *error) {
    return CU(error, cuMemcpyDtoHAsync, host, memory, bytes, device->stream) &&
           device_sync(device, error);
}

bool device_read_findings(device *device, findings found[MAX_FINDINGS], error *error) {
    return device_read(device, device->findings, found, MAX_FINDINGS * sizeof *found, error);
}

bool device_longest_gap(device *device, uint64_t span_ns, uint64_t *gap_ns, error *error) {
    kernel_word words[] = {{span_ns}, {device->findings}};
    return launch(device, device->watch, 1, words, COUNT_OF(words), error) &&
           device_read(device, device->findings, gap_ns, sizeof *gap_ns, error);
}
