/* Times work on the GPU, as a graph of many launches between two events. */
#pragma once

#include "tuner/measure/device.h"

typedef struct stopwatch {
    CUgraphExec graph;
    int launches;
    double spacer_us; /* that each launch's time includes, and that is taken off */
    double graph_s;   /* how long one run of the graph is expected to take */
} stopwatch;

/* Queues launch number `index`. */
typedef bool launcher(void *context, int index, error *error);

/* How many launches of roughly `estimate_us` take about a millisecond, in whole cycles. */
int stopwatch_launches(int cycle, double estimate_us);

/* Free it after a failure too. */
bool stopwatch_create(device *device, launcher *launch, void *context, int launches,
                      double estimate_us, stopwatch *watch, error *error);
void stopwatch_free(stopwatch *watch);

/* Runs the graph once unmeasured, which keeps the GPU busy while the host queues the rest, and
 * then `count` times, up to MAX_SAMPLES_AT_ONCE. Gives microseconds per launch. */
bool stopwatch_sample(device *device, stopwatch *watch, int count, double *times_us, error *error);

typedef struct summary {
    double median;
    double interval; /* half the width of the median's 95% confidence interval */
} summary;

summary summarise(const double *samples, int count);
