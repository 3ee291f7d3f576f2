#include "tuner/measure/vendor.h"

#include "tuner/base/process.h"

#include <math.h>

enum { SAMPLES = 3, GLANCE_LAUNCHES = 8, MOST_HOST_US = 1000, MOST_LOADING_US = 1000000 };

/* A variant that gave the right result. */
typedef struct entrant {
    subject subject;
    double launch_us; /* of a lone launch */
    double time_us;
    int launches; /* of the graph that gave the time */
} entrant;

typedef LIST(entrant) entrants;

static int engine_of(const subject *subject) {
    return subject->library->engine ? subject->library->engine(subject->baseline, subject->variant)
                                    : subject->variant;
}

static bool has_faulted(const rig *rig, int engine) {
    FOR_ELEMENTS(each, json_object_get(rig->harness.request.body, "faulty_engines"))
        if (json_integer_value(each) == engine) return true;
    return false;
}

static bool blame(vendor *vendor, rig *rig, const subject *subject, error *error) {
    vendor->faulted = !device_is_healthy(rig->device, error);
    vendor->faulty = engine_of(subject);
    return false;
}

static bool time_entrant(bench *bench, entrant *entrant, int launches, error *error) {
    stopwatch watch = {0};
    double samples[SAMPLES];
    const bool ok =
        bench_refresh(bench, error) &&
        bench_stopwatch(bench, &entrant->subject, 0, launches, entrant->launch_us, &watch, error) &&
        stopwatch_sample(bench->device, &watch, SAMPLES, samples, error);
    if (ok) entrant->time_us = summarise(samples, SAMPLES).median;
    entrant->launches = launches;
    stopwatch_free(&watch);
    return ok;
}

/* A variant that does not run, cannot win, or is less precise than we must be stays out. Its first
 * launch loads its code, so the second gives the estimate. That one still waits for the host, which
 * can make a fast variant of many kernels look slow.
 *
 * Some variants spread a launch over several streams, and a graph of hundreds of those takes
 * seconds to build. So each gets a glance first, in a short graph. */
static bool enter(rig *rig, bench *bench, check *check, const subject *subject, entrants *entrants,
                  error *error) {
    verdict verdict = {.outcome = OUTCOME_OK};
    for (int launch = 0; launch < 2; launch++) {
        check_run(check, subject, &rig->workspace, &verdict);
        *error = verdict.reason;
        if (verdict.outcome != OUTCOME_OK) return verdict.outcome != OUTCOME_CRASH;
        const double delay_us = launch == 0 ? MOST_LOADING_US : MOST_HOST_US;
        for (int i = 0; i < entrants->count; i++)
            if (verdict.time_us > 8 * entrants->items[i].time_us + delay_us) return true;
    }
    entrant entrant = {.subject = *subject, .launch_us = verdict.time_us};
    const int launches = stopwatch_launches(bench->sets, entrant.launch_us);
    if (!time_entrant(bench, &entrant, min_int(launches, GLANCE_LAUNCHES), error)) return false;
    LIST_ADD(*entrants, entrant);
    return true;
}

static int fastest_first(const void *left, const void *right) {
    const double a = ((const entrant *)left)->time_us, b = ((const entrant *)right)->time_us;
    return (a > b) - (a < b);
}

/* Times in full those that may win, and leaves only them, in order. A glance flatters a variant
 * with a warm cache, but also charges it for the gaps between graphs. */
static bool rank(vendor *vendor, rig *rig, bench *bench, entrants *entrants, double deadline,
                 error *error) {
    entrant *const first = entrants->items, *each = first;
    qsort(first, (size_t)entrants->count, sizeof *first, fastest_first);
    for (double best_us = INFINITY;
         each < first + entrants->count && each->time_us < 1.25 * best_us + 3; each++) {
        const int launches = stopwatch_launches(bench->sets, each->launch_us);
        if (each > first && clock_now() > deadline) break;
        if (launches > each->launches && !time_entrant(bench, each, launches, error))
            return blame(vendor, rig, &each->subject, error);
        best_us = fmin(best_us, each->time_us);
    }
    entrants->count = (int)(each - first);
    qsort(first, (size_t)entrants->count, sizeof *first, fastest_first);
    return true;
}

/* Half of the time goes to making the variants, and half to trying them. */
static bool choose_at(vendor *vendor, rig *rig, int point, double deadline, double *best_us,
                      error *error) {
    bench *bench = &rig->benches[point];
    const check_recipe recipe = {
        .point = bench->first.problem, .pass = PASS_VENDOR, .placement = IN_MIDDLE};
    opening opening = {.deadline = (clock_now() + deadline) / 2};
    subject subject = {.library = vendor_for(&recipe.point, error)};
    if (subject.library) subject.baseline = subject.library->open(&recipe.point, &opening, error);
    for (int i = 0; i < VENDOR_FINALISTS; i++) vendor->best[i][point] = subject;
    check *check = subject.baseline ? rig_make_check(rig, recipe, error) : NULL;
    auto_free entrants entrants = {0};
    bool ok = check;
    for (; ok && subject.variant < opening.variants; subject.variant++) {
        if (entrants.count > 0 && clock_now() > deadline) break;
        ok = has_faulted(rig, engine_of(&subject)) ||
             enter(rig, bench, check, &subject, &entrants, error) ||
             blame(vendor, rig, &subject, error);
    }
    vendor->hurried |= opening.hurried || subject.variant < opening.variants;
    ok = ok && (entrants.count == 0 || rank(vendor, rig, bench, &entrants, deadline, error));
    check_free(check);
    const bool found = ok && entrants.count > 0;
    for (int i = 0; found && i < VENDOR_FINALISTS; i++)
        vendor->best[i][point] = entrants.items[i % entrants.count].subject;
    if (found) *best_us = entrants.items[0].time_us;
    if (found || (!ok && error->status == TUNE_OUT_OF_MEMORY)) return found;
    if (ok || error->status == TUNE_OK) error->status = ok ? TUNE_MISS : TUNE_CUDA_ERROR;
    return fail_in(error, error->status == TUNE_MISS ? "there is no baseline: "
                                                     : "the vendor's library failed: ");
}

bool vendor_choose(vendor *vendor, rig *rig, double deadline, error *error) {
    if (get_flag(rig->harness.request.body, "without_baseline")) {
        error_set(&vendor->absence, TUNE_MISS, "there is no baseline but PyTorch");
        return true;
    }
    vendor->time_us = 1;
    while (vendor->point_count < rig->point_count) {
        double best_us;
        const double share = (deadline - clock_now()) / (rig->point_count - vendor->point_count);
        if (!choose_at(vendor, rig, vendor->point_count++, clock_now() + share, &best_us, error)) {
            const struct vendor failed = {.faulted = vendor->faulted, .faulty = vendor->faulty};
            vendor_free(vendor);
            *vendor = failed;
            if (error->status == TUNE_MISS) vendor->absence = *error;
            return error->status == TUNE_MISS;
        }
        vendor->time_us *= pow(best_us, 1.0 / rig->point_count);
    }
    return true;
}

void vendor_free(vendor *vendor) {
    for (const subject *each = vendor->best[0]; each < vendor->best[0] + vendor->point_count;
         each++)
        if (each->baseline) each->library->close(each->baseline);
    *vendor = (struct vendor){0};
}

bool vendor_runner(const vendor *vendor, rig *rig, int finalist, runner *runner, error *error) {
    const subject *subjects[MAX_TIMING_POINTS];
    subject chosen[MAX_TIMING_POINTS];
    for (int i = 0; i < MAX_TIMING_POINTS; i++) {
        chosen[i] = vendor->best[finalist % VENDOR_FINALISTS][i];
        if (finalist == VENDOR_FINALISTS) chosen[i].variant = VENDOR_PART;
        subjects[i] = &chosen[i];
    }
    return runner_create(rig, subjects, vendor->time_us, runner, error);
}

const char *vendor_name(const vendor *vendor, int finalist) {
    const subject *largest = &vendor->best[finalist][vendor->point_count - 1];
    return largest->library->name(largest->baseline, largest->variant);
}
