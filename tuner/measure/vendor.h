/* The vendor's best shot at a problem: at each point all its variants are verified, those that
 * might win are timed, and the fastest go on to the final round. */
#pragma once

#include "tuner/measure/rig.h"

enum { VENDOR_FINALISTS = 2 };

/* Start from zero. */
typedef struct vendor {
    int point_count; /* 0 until it is chosen, and if there is none */
    error absence;   /* why there is none */
    subject best[VENDOR_FINALISTS][MAX_TIMING_POINTS];
    double time_us; /* from the choosing */
    bool hurried;   /* whether the deadline has kept some variants from being tried */
    bool faulted;   /* whether the choosing failed because a variant cost the context, */
    int faulty;     /* and its engine */
} vendor;

/* For a built-in operation. It is no failure if the vendor has no way that works. The
 * variants of engines that the harness's request lists as "faulty_engines" are left out. Once a
 * variant works, no more are tried after the `deadline`, which is on clock_now and may be NaN. */
bool vendor_choose(vendor *vendor, rig *rig, double deadline, error *error);
void vendor_free(vendor *vendor);

/* One past the finalists is the library's `part`. */
bool vendor_runner(const vendor *vendor, rig *rig, int finalist, runner *runner, error *error);
const char *vendor_name(const vendor *vendor, int finalist);
