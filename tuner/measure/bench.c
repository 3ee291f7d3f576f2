#include "tuner/measure/bench.h"

#include <math.h>

enum { L2_MULTIPLE = 4, SET_ALIGNMENT = 256, CEILING_SAMPLES = 3 };

static bool count_sets(bench *bench, bool warm, error *error) {
    double read = 0, all = 0;
    for (int i = 0; i < bench->first.count; i++) {
        bench->pitches[i] = round_up(buffer_bytes(&bench->first.specs[i]), SET_ALIGNMENT);
        all += (double)bench->pitches[i];
        if (bench->first.specs[i].role != TUNE_OUTPUT) read += (double)bench->pitches[i];
    }
    size_t available, total;
    if (!CU(error, cuMemGetInfo, &available, &total)) return false;
    const double wanted =
        ceil(L2_MULTIPLE * (double)bench->device->gpu.l2_bytes / (read > 0 ? read : all));
    const int most = warm ? 1 : bench->device->effort.most_sets;
    bench->sets = (int)fmax(1, fmin(fmin(wanted, most), (double)available / 4 / all));
    return true;
}

static bool fill_sets(bench *bench, int i, error *error) {
    const buffer_spec *spec = &bench->first.specs[i];
    for (int set = 0; set < bench->sets; set++) {
        const CUdeviceptr first = bench->first.addresses[i],
                          address = first + (size_t)set * bench->pitches[i];
        const bool ok = set > 0 && spec->start.kind >= START_DATA
                            ? device_copy(first, address, bench->pitches[i], error)
                            : device_fill(spec, address, PASS_RANDOM,
                                          ~((uint64_t)set * MAX_BUFFERS + (uint64_t)i), error);
        if (!ok) return false;
    }
    return true;
}

bool bench_create(device *device, const harness *harness, const problem *point, bench *bench,
                  error *error) {
    *bench = (struct bench){
        .device = device, .sets = 1, .chained = get_flag(harness->request.body, "chained")};
    return harness_operands(harness, point, &bench->first, error);
}

bool bench_allocate(bench *bench, bool warm, error *error) {
    bool ok = count_sets(bench, warm, error);
    for (int i = 0; ok && i < bench->first.count; i++)
        ok = CU(error, cuMemAlloc, &bench->first.addresses[i],
                (size_t)bench->sets * bench->pitches[i]) &&
             fill_sets(bench, i, error);
    return ok;
}

void bench_borrow(bench *bench, const operands *lender) {
    bench->borrows = true;
    for (int i = 0; i < bench->first.count; i++) bench->first.addresses[i] = lender->addresses[i];
}

void bench_free(bench *bench) {
    for (int i = 0; i < bench->first.count && !bench->borrows; i++)
        device_release(bench->first.addresses[i]);
    bench->first.count = 0;
}

bool bench_refresh(bench *bench, error *error) {
    for (int i = 0; i < bench->first.count; i++)
        if (bench->first.specs[i].role == TUNE_IN_PLACE && !fill_sets(bench, i, error))
            return false;
    return true;
}

typedef struct copying {
    device *device;
    CUdeviceptr memory;
    size_t bytes;
} copying;

static bool launch_copy(void *context, int index, error *error) {
    const copying *copying = context;
    (void)index;
    return device_copy(copying->memory, copying->memory + copying->bytes, copying->bytes, error);
}

/* A copy with a block for every eighth multiprocessor. */
static copying spacer_of(device *device) {
    const size_t blocks = (size_t)(device->gpu.model.multiprocessors + 7) / 8;
    return (copying){device, device->spacer, blocks * KERNEL_THREADS * 16};
}

typedef struct cycling {
    const bench *bench;
    const subject *subject;
    CUdeviceptr workspace;
    operands operands;
} cycling;

static bool launch_on_next_set(void *context, int index, error *error) {
    cycling *cycling = context;
    const bench *bench = cycling->bench;
    for (int i = 0; i < bench->first.count; i++)
        cycling->operands.addresses[i] =
            bench->first.addresses[i] + (size_t)(index % bench->sets) * bench->pitches[i];
    copying spacer = spacer_of(bench->device);
    if (!bench->chained && !launch_copy(&spacer, index, error)) return false;
    return subject_run(cycling->subject, &cycling->operands, cycling->workspace,
                       bench->device->stream, error);
}

bool bench_stopwatch(bench *bench, const subject *subject, CUdeviceptr workspace, int launches,
                     double estimate_us, stopwatch *watch, error *error) {
    cycling cycling = {bench, subject, workspace, bench->first};
    const double spacer_us = bench->chained ? 0 : bench->device->spacer_us;
    const bool ok = stopwatch_create(bench->device, launch_on_next_set, &cycling, launches,
                                     estimate_us + spacer_us, watch, error);
    watch->spacer_us = spacer_us;
    return ok;
}

/* ---- Ceilings ---- */

static bool time_copy(copying copying, double estimate_us, double *time_us, error *error) {
    stopwatch watch;
    double samples[CEILING_SAMPLES];
    const bool ok =
        stopwatch_create(copying.device, launch_copy, &copying, stopwatch_launches(1, estimate_us),
                         estimate_us, &watch, error) &&
        stopwatch_sample(copying.device, &watch, CEILING_SAMPLES, samples, error);
    if (ok) *time_us = summarise(samples, CEILING_SAMPLES).median;
    stopwatch_free(&watch);
    return ok;
}

bool measure_ceilings(device *device, ceilings *ceilings, error *error) {
    copying large = {device, 0, 8 * (size_t)device->gpu.l2_bytes};
    const copying empty = {device, 0, 0};
    double copy_us, alone_us;
    /* The estimate sets the number of launches and their time limit, so it is measured too. A
     * launch in a graph of its own takes a few times as long as one among many. */
    const bool ok = CU(error, cuMemAlloc, &large.memory, 2 * large.bytes) &&
                    time_copy(large, 500, &copy_us, error) &&
                    time_copy(empty, 1000, &alone_us, error) &&
                    time_copy(empty, alone_us / 4, &ceilings->launch_us, error);
    if (ok)
        ceilings->bytes_per_second =
            2e6 * (double)large.bytes / fmax(copy_us - ceilings->launch_us, 1e-3);
    device_release(large.memory);
    return ok && CU(error, cuMemAlloc, &device->spacer, 2 * spacer_of(device).bytes) &&
           time_copy(spacer_of(device), alone_us / 4, &device->spacer_us, error);
}
