/* The buffers on which one point of a problem is timed. Launches cycle through several sets of
 * them, so that each finds its inputs in memory and not in the L2 cache. */
#pragma once

#include "tuner/measure/harness.h"
#include "tuner/measure/stopwatch.h"

typedef struct bench {
    device *device;
    operands first; /* set 0 */
    int sets;
    bool chained;                /* no spacer runs between launches */
    bool borrows;                /* its memory is a check's */
    size_t pitches[MAX_BUFFERS]; /* between sets */
} bench;

/* Describes the buffers, and gives them no memory yet. Free it after a failure too. */
bool bench_create(device *device, const harness *harness, const problem *point, bench *bench,
                  error *error);

/* Makes its own sets of buffers; with `warm`, one. */
bool bench_allocate(bench *bench, bool warm, error *error);

/* Takes as its one set the buffers of a problem that is at least as large. */
void bench_borrow(bench *bench, const operands *lender);

void bench_free(bench *bench);

/* Repeated launches accumulate in a buffer that is both read and written. This starts it again. */
bool bench_refresh(bench *bench, error *error);

/* Unless the bench is chained, each launch follows a spacer: an ordinary small kernel, as in a
 * program. Behind itself, a kernel could hide its start in its own last launch. */
bool bench_stopwatch(bench *bench, const subject *subject, CUdeviceptr workspace, int launches,
                     double estimate_us, stopwatch *watch, error *error);

typedef struct ceilings {
    double launch_us;        /* of a kernel that does nothing */
    double bytes_per_second; /* read plus written, by a copy kernel */
} ceilings;

/* Also readies the device's spacer. */
bool measure_ceilings(device *device, ceilings *ceilings, error *error);
