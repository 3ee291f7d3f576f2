#include "tuner/measure/stopwatch.h"

#include <math.h>

/* Of a launch with its spacer. It keeps a time positive where noise exceeds the kernel. */
#define LEAST_OWN_SHARE 0.1

enum { TARGET_US = 1000, LONGEST_US = 20000, USUAL_MOST_LAUNCHES = 256 };

/* A kernel so slow that a cycle would take too long gains little from the cache anyway. */
int stopwatch_launches(int cycle, double estimate_us) {
    estimate_us = fmax(estimate_us, 1);
    if (cycle * estimate_us > LONGEST_US) return (int)ceil(LONGEST_US / estimate_us);
    return cycle * (int)ceil(fmin(TARGET_US / estimate_us, USUAL_MOST_LAUNCHES) / cycle);
}

bool stopwatch_create(device *device, launcher *launch, void *context, int launches,
                      double estimate_us, stopwatch *watch, error *error) {
    launches = min_int(launches, device->effort.most_launches);
    *watch = (stopwatch){.launches = launches, .graph_s = 1e-6 * estimate_us * launches};
    if (!CU(error, cuStreamBeginCapture, device->stream, CU_STREAM_CAPTURE_MODE_RELAXED))
        return false;
    bool ok = true;
    for (int i = 0; ok && i < watch->launches; i++) ok = launch(context, i, error);
    CUgraph graph = NULL;
    const CUresult ended = driver.cuStreamEndCapture(device->stream, &graph);
    ok = ok && driver_check(ended, "cuStreamEndCapture", error) &&
         CU(error, cuGraphInstantiateWithFlags, &watch->graph, graph, 0);
    return (!graph || CU(error, cuGraphDestroy, graph)) && ok;
}

void stopwatch_free(stopwatch *watch) {
    if (watch->graph) driver.cuGraphExecDestroy(watch->graph);
    watch->graph = NULL;
}

bool stopwatch_sample(device *device, stopwatch *watch, int count, double *times_us, error *error) {
    const bool needs_lead = watch->graph_s < 0.05; /* beyond that, the host's delay is nothing */
    bool ok = true;
    device_set_alarm(device->limit_s + 4 * (count + 1) * watch->graph_s);
    for (int i = 0; ok && i <= count; i++)
        ok = ((i == 0 && !needs_lead) || CU(error, cuGraphLaunch, watch->graph, device->stream)) &&
             CU(error, cuEventRecord, device->events[i], device->stream);
    ok = ok && device_sync(device, error);
    device_set_alarm(0);
    for (int i = 0; ok && i < count; i++) {
        float milliseconds = 0;
        ok = CU(error, event_elapsed_time, &milliseconds, device->events[i], device->events[i + 1]);
        watch->graph_s = 1e-3 * milliseconds;
        const double whole_us = 1e3 * milliseconds / watch->launches;
        times_us[i] = fmax(whole_us - watch->spacer_us, LEAST_OWN_SHARE * whole_us);
    }
    return ok;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_in_place(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* For normal noise, the deviation is 1.483 median absolute deviations, and the median's standard
 * error is 1.253 of those over the root of the count. */
summary summarise(const double *samples, int count) {
    auto_free double *values = duplicate(samples, (size_t)count * sizeof *samples);
    summary summary = {median_in_place(values, count), 0};
    for (int i = 0; i < count; i++) values[i] = fabs(values[i] - summary.median);
    summary.interval = 1.96 * 1.253 * 1.483 * median_in_place(values, count) / sqrt(count);
    return summary;
}
