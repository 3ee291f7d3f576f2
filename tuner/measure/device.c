#include "tuner/measure/device.h"

#include <assert.h>
#include <limits.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static void end_worker(int signal_number) {
    (void)signal_number;
    _exit(TIMEOUT_EXIT_STATUS);
}

effort effort_for(bool brief) {
    if (brief) return (effort){.most_sets = 1, .most_launches = 2, .most_rounds = 1};
    return (effort){.most_sets = 512,
                    .most_launches = INT_MAX,
                    .most_rounds = 31,
                    .settle_s = 0.02,
                    .confirm_s = 0.02,
                    .is_thorough = true};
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
    kernels.stream = device->stream;
    kernels.gpu = &device->gpu;
    return ok;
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

static bool launch(const char *name, launch_shape shape, kernel_word *words, int count,
                   error *error) {
    void *parameters[12];
    assert(count <= COUNT_OF(parameters));
    for (int i = 0; i < count; i++) parameters[i] = &words[i];
    return kernels_launch("check.cu", name, shape, parameters, error);
}

bool device_set(device *device, CUdeviceptr memory, int byte, size_t bytes, error *error) {
    return bytes == 0 ||
           CU(error, cuMemsetD8Async, memory, (unsigned char)byte, bytes, device->stream);
}

bool device_copy(CUdeviceptr from, CUdeviceptr to, size_t bytes, error *error) {
    kernel_word words[] = {{from}, {to}, {bytes / 16}};
    return launch(
        "copy",
        (launch_shape){.blocks = (long long)(bytes / 16 + KERNEL_THREADS - 1) / KERNEL_THREADS},
        words, COUNT_OF(words), error);
}

bool device_fill(const buffer_spec *spec, CUdeviceptr memory, data_pass pass, uint64_t seed,
                 error *error) {
    const int64_t count = buffer_count(spec);
    if (spec->start.kind == START_POISON) return true;
    if (spec->start.kind == START_MADE) {
        auto_free double *values = allocate((size_t)count, sizeof *values);
        spec->start.make(spec, pass, values);
        return device_upload(values, TUNE_F64, memory, spec->type, count, error);
    }
    if (spec->start.kind == START_DATA)
        return device_upload(spec->start.data, spec->start.data_type, memory, spec->type, count,
                             error);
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
    return launch("fill", shape_for_loop(count), words, COUNT_OF(words), error);
}

bool device_convert(CUdeviceptr from, tune_dtype from_type, CUdeviceptr to, tune_dtype to_type,
                    int64_t count, error *error) {
    kernel_word words[] = {{from}, {from_type}, {to}, {to_type}, {(uint64_t)count}};
    return launch("convert", shape_for_loop(count), words, COUNT_OF(words), error);
}

bool device_upload(const void *from, tune_dtype from_type, CUdeviceptr to, tune_dtype to_type,
                   int64_t count, error *error) {
    const size_t bytes = (size_t)count * type_bytes(from_type);
    CUdeviceptr staged = 0;
    const bool ok = CU(error, cuMemAlloc, &staged, bytes) &&
                    CU(error, cuMemcpyHtoDAsync, staged, from, bytes, kernels.stream) &&
                    device_convert(staged, from_type, to, to_type, count, error) &&
                    CU(error, cuStreamSynchronize, kernels.stream);
    device_release(staged);
    return ok;
}

bool device_convert_box(box from, box to, const int64_t extents[3], error *error) {
    kernel_word words[] = {{from.start},
                           {from.type},
                           {(uint64_t)from.plane_stride},
                           {(uint64_t)from.row_stride},
                           {to.start},
                           {to.type},
                           {(uint64_t)to.plane_stride},
                           {(uint64_t)to.row_stride},
                           {(uint64_t)extents[0]},
                           {(uint64_t)extents[1]},
                           {(uint64_t)extents[2]}};
    return launch("convert_box", shape_for_loop(extents[0] * extents[1] * extents[2]), words,
                  COUNT_OF(words), error);
}

static CUdeviceptr findings_in(const device *device, int slot) {
    return device->findings + (size_t)slot * sizeof(findings);
}

bool device_clear_findings(device *device, error *error) {
    return device_set(device, device->findings, 0, MAX_FINDINGS * sizeof(findings), error);
}

bool device_checksum(device *device, CUdeviceptr memory, size_t bytes, int slot, error *error) {
    kernel_word words[] = {{memory}, {bytes / 8}, {findings_in(device, slot)}};
    return launch("checksum", shape_for_loop((int64_t)bytes / 8), words, COUNT_OF(words), error);
}

bool device_compare(device *device, CUdeviceptr actual, tune_dtype type, expected expected,
                    int64_t count, tolerance tolerance, int slot, error *error) {
    if (tolerance.frame.bins) {
        const int64_t frames = count / tolerance.frame.bins / tolerance.frame.parts;
        kernel_word words[] = {{actual},
                               {type},
                               {expected.values},
                               {expected.type},
                               {(uint64_t)frames},
                               {(uint64_t)tolerance.frame.bins},
                               {(uint64_t)tolerance.frame.parts},
                               {(uint64_t)tolerance.frame.interleaved},
                               {.real = tolerance.relative},
                               {.real = tolerance.absolute},
                               {findings_in(device, slot)}};
        return launch("compare_frames", shape_for_loop(32 * frames), words, COUNT_OF(words), error);
    }
    kernel_word words[] = {{actual},
                           {type},
                           {expected.values},
                           {expected.type},
                           {(uint64_t)count},
                           {.real = tolerance.relative},
                           {.real = tolerance.absolute},
                           {tolerance.exact},
                           {findings_in(device, slot)}};
    return launch("compare", shape_for_loop(count), words, COUNT_OF(words), error);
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
    return launch("watch", shape_for_loop(1), words, COUNT_OF(words), error) &&
           device_read(device, device->findings, gap_ns, sizeof *gap_ns, error);
}
