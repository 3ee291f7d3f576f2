#include "tuner/measure/vendor.h"

#include <math.h>

enum { SAMPLES = 3 };

/* A lone launch also waits for the host, which can make a fast variant of many kernels look slow.
 */
static bool is_hopeless(double launch_us, double best_us) { return launch_us > 8 * best_us + 1000; }

/* A variant that does not run, cannot win, or is less precise than we must be has an infinite time.
 * Its first launch loads its code, so the second gives the estimate. */
static bool try_variant(rig *rig, bench *bench, check *check, const subject *subject,
                        double best_us, double *time_us, error *error) {
    verdict verdict = {.outcome = OUTCOME_OK};
    for (int i = 0; i < 2 && verdict.outcome == OUTCOME_OK; i++)
        check_run(check, subject, &rig->workspace, &verdict);
    *time_us = INFINITY;
    *error = verdict.reason;
    if (verdict.outcome != OUTCOME_OK) return verdict.outcome != OUTCOME_CRASH;
    if (is_hopeless(verdict.time_us, best_us)) return true;
    stopwatch watch = {0};
    double samples[SAMPLES];
    const bool ok = bench_refresh(bench, error) &&
                    bench_stopwatch(bench, subject, 0, verdict.time_us, &watch, error) &&
                    stopwatch_sample(rig->device, &watch, SAMPLES, samples, error);
    if (ok) *time_us = summarise(samples, SAMPLES).median;
    stopwatch_free(&watch);
    return ok;
}

static int engine_of(const subject *subject) {
    return subject->op->baseline_engine
               ? subject->op->baseline_engine(subject->baseline, subject->variant)
               : subject->variant;
}

static bool has_faulted(const rig *rig, int engine) {
    size_t index;
    const json_t *each;
    json_array_foreach(json_object_get(rig->harness.request.body, "faulty_engines"), index, each)
        if (json_integer_value(each) == engine) return true;
    return false;
}

static bool choose_at(vendor *vendor, rig *rig, int point, double *best_us, error *error) {
    bench *bench = &rig->benches[point];
    const op *op = rig->harness.op;
    const check_recipe recipe = {bench->first.problem, PASS_VENDOR, IN_MIDDLE, ++rig->seed};
    int variants = 0;
    subject subject = {.op = op, .baseline = op->baseline_open(&recipe.point, &variants, error)};
    for (int i = 0; i < VENDOR_FINALISTS; i++) vendor->best[i][point] = subject;
    check *check =
        subject.baseline ? check_create(rig->device, &rig->harness, &recipe, error) : NULL;
    double second_us = *best_us = INFINITY;
    bool ok = check;
    for (; ok && subject.variant < variants; subject.variant++) {
        double time_us;
        if (has_faulted(rig, engine_of(&subject))) continue;
        ok = try_variant(rig, bench, check, &subject, *best_us, &time_us, error);
        vendor->faulted = !ok && !device_is_healthy(rig->device, error);
        vendor->faulty = engine_of(&subject);
        if (time_us < *best_us) {
            vendor->best[1][point] = isfinite(*best_us) ? vendor->best[0][point] : subject;
            vendor->best[0][point] = subject;
            second_us = *best_us;
            *best_us = time_us;
        } else if (time_us < second_us) {
            vendor->best[1][point] = subject;
            second_us = time_us;
        }
    }
    check_free(check);
    if (ok && isfinite(*best_us)) return true;
    if (ok || error->status == TUNE_OK) error->status = ok ? TUNE_MISS : TUNE_CUDA_ERROR;
    return fail_in(error, error->status == TUNE_MISS ? "there is no baseline: "
                                                     : "the vendor's library failed: ");
}

bool vendor_choose(vendor *vendor, rig *rig, error *error) {
    vendor->time_us = 1;
    while (vendor->point_count < rig->point_count) {
        double best_us;
        if (!choose_at(vendor, rig, vendor->point_count++, &best_us, error)) {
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
        if (each->baseline) each->op->baseline_close(each->baseline);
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
    return largest->op->baseline_name(largest->baseline, largest->variant);
}
