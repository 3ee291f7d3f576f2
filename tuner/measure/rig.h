/* All that the worker holds for one problem, and the verification and timing of one kernel on it.
 */
#pragma once

#include "tuner/measure/bench.h"
#include "tuner/measure/check.h"
#include "tuner/measure/points.h"

typedef struct rig {
    device *device;
    harness harness;
    uint64_t seed; /* of the last data that was made */
    /* A frugal rig holds one check at a time, and its large benches use that check's buffers. */
    bool frugal;
    int check_count, point_count;
    check *checks[2 * SEARCH_CHECK_POINTS];
    bench benches[MAX_TIMING_POINTS];
    guarded workspace; /* for checks */
} rig;

/* Takes over the request. Close it after a failure too. */
bool rig_open(rig *rig, device *device, message *request, error *error);
void rig_close(rig *rig);

/* A check for one use, which the caller frees. A frugal rig gives up its own to make room. */
check *rig_make_check(rig *rig, check_recipe recipe, error *error);

/* Makes the rig's own checks, unless it has them. Verifying and timing need them. */
bool rig_ready(rig *rig, error *error);

/* The checks that every candidate must pass. The verdict's time is that of the largest size. */
void rig_verify(rig *rig, const subject *subject, verdict *verdict);

/* The checks that only a winner faces: fresh data, both guard pages, more sizes, and repeats.
 * Returns false if they cannot be set up, which is not the subject's fault. */
bool rig_confirm(rig *rig, const subject *subject, verdict *verdict, error *error);

enum { MAX_SAMPLES = 64, ENERGY_ROUNDS = 5 };

/* A subject that is ready to be timed at every point. Over a range, a sample is the geometric
 * mean of the points' times. */
typedef struct runner {
    stopwatch watches[MAX_TIMING_POINTS];
    CUdeviceptr workspace; /* 0 if it needs none, or shares the rig's */
    size_t zeroed_bytes;
    int count, energy_count;
    double samples[MAX_SAMPLES], energies[ENERGY_ROUNDS];
} runner;

/* `subjects` has one for each point. Free it after a failure too. */
bool runner_create(rig *rig, const subject *const *subjects, double estimate_us, runner *runner,
                   error *error);
bool runner_create_for_all(rig *rig, const subject *subject, double estimate_us, runner *runner,
                           error *error);
void runner_free(runner *runner);

/* Adds up to MAX_SAMPLES_AT_ONCE samples. */
bool runner_sample(rig *rig, runner *runner, int count, error *error);

/* Samples until the time is known well, or is clearly behind `rival_us`, which may be NaN. */
bool runner_settle(rig *rig, runner *runner, double rival_us, error *error);

/* Adds a sample of its energy, in joules. */
bool runner_meter(rig *rig, runner *runner, error *error);

/* Lets the runners take turns for about `seconds`, so that drift affects them all alike. */
bool runners_take_turns(rig *rig, runner *runners, int count, double seconds, error *error);
