/* The buffers on which one point of a problem is timed. Launches cycle through several sets of
 * them, so that each finds its inputs in memory and not in the L2 cache. */
#pragma once

#include "tuner/measure/harness.h"
#include "tuner/measure/stopwatch.h"

typedef struct bench {
    device *device;
    operands first; /* set 0 */
    int sets;
    size_t pitches[MAX_BUFFERS]; /* between sets */
} bench;

/* With `warm` there is one set. Free it after a failure too. */
bool bench_create(device *device, const harness *harness, const problem *point, bool warm,
                  bench *bench, error *error);
void bench_free(bench *bench);

/* Repeated launches accumulate in a buffer that is both read and written. This starts it again. */
bool bench_refresh(bench *bench, error *error);

bool bench_stopwatch(bench *bench, const subject *subject, CUdeviceptr workspace, int launches,
                     double estimate_us, stopwatch *watch, error *error);

typedef struct ceilings {
    double launch_us;        /* of a kernel that does nothing */
    double bytes_per_second; /* read plus written, by a copy kernel */
} ceilings;

bool measure_ceilings(device *device, ceilings *ceilings, error *error);
