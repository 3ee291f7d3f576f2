#include "tuner/program/profile.h"

#include "runtime/base/driver.h"
#include "tuner/base/files.h"
#include "tuner/measure/points.h"

#include <math.h>

enum { LARGEST_RECORD = 1 << 30 };

/* The floor only orders the problems and shares out the budget, so these need not be measured. */
#define LAUNCH_US 1.0
#define SUSTAINED_SHARE 0.9 /* of the memory's nominal bandwidth */

bool tally_problem(const tally *tally, problem *problem) {
    error unreadable;
    return *tally->problem && problem_parse(problem, tally->problem, &unreadable) &&
           problem->operation;
}

/* The same call on another GPU is the same call, so its ordinal is cleared. */
static void add_line(profile *profile, json_t *places, int64_t count, char *rest) {
    const char *problem = strsep(&rest, "\t");
    json_auto_t *call = rest ? json_loads(rest, 0, NULL) : NULL;
    if (rest && !json_is_object(call)) return;
    if (json_object_get(call, "python")) {
        json_object_set(profile->pythons, get_text(call, "pytorch"), call);
        return;
    }
    json_integer_set(json_array_get(json_object_get(call, "words"), 1), 0);
    auto_free char *name = call ? json_line(call) : duplicate_text(problem);
    if (!json_object_get(places, name)) {
        json_object_set_new_nocheck(places, name, json_integer(profile->tallies.count));
        LIST_ADD(profile->tallies, (tally){.problem = duplicate_text(problem),
                                           .call = json_incref(call),
                                           .floor_us = 0,
                                           .pytorch_us = NAN,
                                           .tune_us = NAN});
    }
    profile->tallies.items[get_integer(places, name)].count += count;
}

bool profile_read(const char *path, profile *profile, error *error) {
    json_auto_t *places = json_object();
    auto_text record = {0};
    *profile = (struct profile){.pythons = json_object()};
    if (!file_read(path, LARGEST_RECORD, &record, error)) return false;
    for (char *rest = record.data, *line, *after; (line = strsep(&rest, "\n")) && rest;) {
        const long long count = strtoll(line, &after, 10);
        if (*after == '\t' && count >= 0 && count < 1LL << 48)
            add_line(profile, places, count, after + 1);
    }
    return true;
}

static bool read_bandwidth(int device, double *bytes_per_second, error *error) {
    CUdevice handle;
    int clock_khz, bus_bits;
    if (!CU(error, cuDeviceGet, &handle, device) ||
        !CU(error, cuDeviceGetAttribute, &clock_khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
            handle) ||
        !CU(error, cuDeviceGetAttribute, &bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
            handle))
        return false;
    *bytes_per_second = fmax(SUSTAINED_SHARE * 2e3 * clock_khz * bus_bits / 8, 1e11);
    return true;
}

static int heaviest_first(const void *left, const void *right) {
    const tally *a = left, *b = right;
    const double first = (double)a->count * a->floor_us, second = (double)b->count * b->floor_us;
    return first != second ? (first > second ? -1 : 1) : strcmp(a->problem, b->problem);
}

bool profile_weigh(profile *profile, const gpu *gpu, int device, error *error) {
    double bandwidth;
    if (!read_bandwidth(device, &bandwidth, error)) return false;
    for (int i = 0; i < profile->tallies.count; i++) {
        tally *tally = &profile->tallies.items[i];
        problem problem;
        if (!tally_problem(tally, &problem)) continue;
        problem = check_point(&problem, 0);
        const work work = op_of(problem.operation)->work(&problem);
        tally->floor_us =
            LAUNCH_US + 1e6 * fmax(work.bytes / bandwidth, work.flops / gpu_peak(gpu, work.unit));
    }
    if (profile->tallies.count > 1)
        qsort(profile->tallies.items, (size_t)profile->tallies.count, sizeof(tally),
              heaviest_first);
    return true;
}

void profile_free(profile *profile) {
    for (int i = 0; i < profile->tallies.count; i++) {
        free(profile->tallies.items[i].problem);
        json_decref(profile->tallies.items[i].call);
    }
    free(profile->tallies.items);
    json_decref(profile->pythons);
}
