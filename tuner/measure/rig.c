#include "tuner/measure/rig.h"

#include "tuner/base/process.h"
#include "tuner/measure/meter.h"

#include <math.h>

#define CLEARLY_BEHIND 1.08 /* a median this far above the rival's ends the sampling */
#define TIGHT 0.005         /* so does an interval this narrow */

/* On a final round, which slow kernels may end after one turn each. */
#define SHORTEST_LIMIT_S 0.3

#define FRUGAL_FROM_BYTES 2e9
#define LENDS_FROM_SHARE 0.0625 /* of the largest point's buffers; a smaller bench has its own */

/* Of the buffers, at most: four checks with f64 expected values, a bench, and the reference's
 * copies. A frugal rig has one check with narrower ones. */
enum { AMPLE_MULTIPLE = 24, FRUGAL_MULTIPLE = 4 };

enum { FIRST_SAMPLES = 2, MORE_SAMPLES = 3, LEAST_ROUNDS = 3, MOST_REPEATS = 20 };

/* ---- Setting up ---- */

static void free_checks(rig *rig) {
    while (rig->check_count > 0) check_free(rig->checks[--rig->check_count]);
}

static bool largest_bytes(const rig *rig, double *bytes, error *error) {
    const problem largest = check_point(&rig->harness.problem, 0);
    operands operands;
    if (!harness_operands(&rig->harness, &largest, &operands, error)) return false;
    *bytes = operands_bytes(&operands);
    return true;
}

static bool explain_memory(const rig *rig, error *error) {
    double bytes;
    size_t available, total;
    if (error->status != TUNE_OUT_OF_MEMORY || !largest_bytes(rig, &bytes, error) ||
        !CU(error, cuMemGetInfo, &available, &total))
        return false;
    return fail(error, TUNE_OUT_OF_MEMORY,
                "out of GPU memory: verifying and timing this problem "
                "takes about %.1f GB, and the GPU has %.1f GB in all",
                1e-9 * FRUGAL_MULTIPLE * bytes, 1e-9 * (double)total);
}

check *rig_make_check(rig *rig, check_recipe recipe, error *error) {
    if (rig->frugal) free_checks(rig);
    recipe.seed = ++rig->seed;
    recipe.frugal = rig->frugal;
    check *check = check_create(rig->device, &rig->harness, &recipe, error);
    if (!check) explain_memory(rig, error);
    for (int i = 0; check && i < rig->point_count; i++)
        if (rig->benches[i].borrows) bench_borrow(&rig->benches[i], check_operands(check));
    return check;
}

static check *make_varied_check(rig *rig, int point, data_pass pass, placement placement,
                                error *error) {
    check_recipe recipe = {
        .point = check_point(&rig->harness.problem, point), .pass = pass, .placement = placement};
    if (rig->harness.op) op_vary_arguments(&recipe.point, pass);
    return rig_make_check(rig, recipe, error);
}

/* A user's kernel is not known to be exact on any data, so it has only the random pass. */
static int pass_count(const rig *rig) { return rig->harness.op ? 2 : 1; }

/* The one check of a frugal rig has what timing needs: random data, at the usual alignment. */
bool rig_ready(rig *rig, error *error) {
    const int points = problem_is_ranged(&rig->harness.problem) ? SEARCH_CHECK_POINTS : 1;
    for (int i = rig->check_count; i < (rig->frugal ? 1 : points * pass_count(rig)); i++) {
        rig->checks[i] =
            make_varied_check(rig, i / pass_count(rig), (data_pass)(i % pass_count(rig)),
                              rig->frugal ? AT_START : AT_END, error);
        if (!rig->checks[i]) return false;
        rig->check_count++;
    }
    return true;
}

static bool open_benches(rig *rig, double largest, error *error) {
    problem points[MAX_TIMING_POINTS];
    rig->point_count = timing_points(&rig->harness.problem, points);
    for (int i = 0; i < rig->point_count; i++) {
        bench *bench = &rig->benches[i];
        if (!bench_create(rig->device, &rig->harness, &points[i], bench, error)) return false;
        bench->borrows = rig->frugal && operands_bytes(&bench->first) > LENDS_FROM_SHARE * largest;
        if (!bench->borrows &&
            !bench_allocate(bench, get_flag(rig->harness.request.body, "warm"), error))
            return explain_memory(rig, error);
    }
    return true;
}

bool rig_open(rig *rig, device *device, message *request, error *error) {
    double bytes;
    size_t available, total;
    *rig =
        (struct rig){.device = device, .seed = 1000 * (uint64_t)get_integer(request->body, "seed")};
    if (!harness_open(&rig->harness, request, error) || !largest_bytes(rig, &bytes, error) ||
        !CU(error, cuMemGetInfo, &available, &total))
        return false;
    if (rig->harness.problem.for_energy && !meter_open(device, error)) return false;
    rig->frugal = bytes >= FRUGAL_FROM_BYTES || AMPLE_MULTIPLE * bytes > (double)available;
    return open_benches(rig, bytes, error) && device_sync(device, error);
}

void rig_close(rig *rig) {
    free_checks(rig);
    for (int i = 0; i < rig->point_count; i++) bench_free(&rig->benches[i]);
    guarded_free(&rig->workspace);
    harness_close(&rig->harness);
    *rig = (struct rig){0};
}

/* ---- Verifying ---- */

/* The error that is reported is that on random data, at the largest size. A kernel's first launch
 * is slower than the rest, so the time is the least at that size. */
void rig_verify(rig *rig, const subject *subject, verdict *verdict) {
    double rel_error = NAN, time_us = INFINITY;
    for (int i = 0; i < rig->check_count; i++) {
        check_run(rig->checks[i], subject, &rig->workspace, verdict);
        if (verdict->outcome != OUTCOME_OK) return;
        if (i == 0) rel_error = verdict->rel_error;
        if (i < pass_count(rig)) time_us = fmin(time_us, verdict->time_us);
    }
    verdict->rel_error = rel_error;
    verdict->time_us = time_us;
}

static bool confirm_once(rig *rig, const subject *subject, int point, data_pass pass,
                         placement placement, verdict *verdict, error *error) {
    check *check = make_varied_check(rig, point, pass, placement, error);
    if (!check) return false;
    const double started = clock_now();
    for (int repeat = 0; repeat < MOST_REPEATS && verdict->outcome == OUTCOME_OK; repeat++) {
        if (repeat >= 3 && clock_now() - started >= rig->device->effort.confirm_s) break;
        check_run(check, subject, &rig->workspace, verdict);
    }
    check_free(check);
    return true;
}

bool rig_confirm(rig *rig, const subject *subject, verdict *verdict, error *error) {
    const int more_points = problem_is_ranged(&rig->harness.problem) ? FINAL_CHECK_POINTS - 1 : 0;
    const data_pass last_pass = (data_pass)(pass_count(rig) - 1);
    *verdict = (struct verdict){.outcome = OUTCOME_OK};
    bool ok = true;
    for (int point = more_points; ok && point > 0 && verdict->outcome == OUTCOME_OK; point--)
        ok = confirm_once(rig, subject, point, last_pass, point % 3 == 1 ? AT_START : AT_END,
                          verdict, error);
    if (ok && verdict->outcome == OUTCOME_OK)
        ok = confirm_once(rig, subject, 0, last_pass, AT_END, verdict, error);
    if (ok && verdict->outcome == OUTCOME_OK)
        ok = confirm_once(rig, subject, 0, PASS_RANDOM, AT_START, verdict, error);
    return ok;
}

/* ---- Timing ---- */

static CUdeviceptr workspace_of(const rig *rig, const runner *runner) {
    return runner->workspace ? runner->workspace : rig->workspace.start;
}

bool runner_create(rig *rig, const subject *const *subjects, double estimate_us, runner *runner,
                   error *error) {
    const size_t bytes = subject_workspace_bytes(subjects[0]);
    *runner = (struct runner){0};
    const bool shares = rig->frugal && bytes <= rig->workspace.bytes;
    bool ok = bytes == 0 || shares || CU(error, cuMemAlloc, &runner->workspace, bytes);
    runner->zeroed_bytes = subject_zeroed_bytes(subjects[0]);
    for (int i = 0; ok && i < rig->point_count; i++)
        ok = bench_refresh(&rig->benches[i], error) &&
             bench_stopwatch(&rig->benches[i], subjects[i], workspace_of(rig, runner),
                             stopwatch_launches(rig->benches[i].sets, estimate_us), estimate_us,
                             &runner->watches[i], error);
    return ok;
}

bool runner_create_for_all(rig *rig, const subject *subject, double estimate_us, runner *runner,
                           error *error) {
    const struct subject *subjects[MAX_TIMING_POINTS];
    for (int i = 0; i < MAX_TIMING_POINTS; i++) subjects[i] = subject;
    return runner_create(rig, subjects, estimate_us, runner, error);
}

void runner_free(runner *runner) {
    for (int i = 0; i < MAX_TIMING_POINTS; i++) stopwatch_free(&runner->watches[i]);
    device_release(runner->workspace);
    runner->workspace = 0;
}

bool runner_sample(rig *rig, runner *runner, int count, error *error) {
    double *samples = runner->samples + runner->count;
    for (int i = 0; i < count; i++) samples[i] = 1;
    if (!device_set(rig->device, workspace_of(rig, runner), 0, runner->zeroed_bytes, error))
        return false;
    for (int point = 0; point < rig->point_count; point++) {
        double times[MAX_SAMPLES_AT_ONCE];
        if (!stopwatch_sample(rig->device, &runner->watches[point], count, times, error))
            return false;
        for (int i = 0; i < count; i++) samples[i] *= pow(times[i], 1.0 / rig->point_count);
    }
    runner->count += count;
    return true;
}

bool runner_meter(rig *rig, runner *runner, error *error) {
    double *mean = &runner->energies[runner->energy_count++], joules;
    *mean = 1;
    if (!device_set(rig->device, workspace_of(rig, runner), 0, runner->zeroed_bytes, error))
        return false;
    for (int point = 0; point < rig->point_count; point++) {
        if (!meter_measure(rig->device, &runner->watches[point], &joules, error)) return false;
        *mean *= pow(joules, 1.0 / rig->point_count);
    }
    return true;
}

bool runner_settle(rig *rig, runner *runner, double rival_us, error *error) {
    const double started = clock_now();
    for (int count = FIRST_SAMPLES; runner->count + count <= MAX_SAMPLES; count = MORE_SAMPLES) {
        if (!runner_sample(rig, runner, count, error)) return false;
        const summary now = summarise(runner->samples, runner->count);
        const bool tight = runner->count > FIRST_SAMPLES && now.interval < TIGHT * now.median;
        if (now.median > CLEARLY_BEHIND * rival_us || tight ||
            clock_now() - started >= rig->device->effort.settle_s)
            break;
    }
    return true;
}

/* Each turn is followed by a rest. Under unbroken load the power limit lowers the clocks by a tenth
 * or more within a second, and the figures would depend on how long the round was. */
bool runners_take_turns(rig *rig, runner *runners, int count, double seconds, error *error) {
    const double started = clock_now();
    for (int round = 0; round < rig->device->effort.most_rounds; round++) {
        const double allowed =
            round < LEAST_ROUNDS ? fmax(LEAST_ROUNDS * seconds, SHORTEST_LIMIT_S) : seconds;
        if (round > 0 && (clock_now() - started) * (round + 1) / round > allowed) break;
        for (int turn = 0; turn < count; turn++) {
            const double turn_started = clock_now();
            runner *runner = &runners[(round + (round % 2 ? count - turn : turn)) % count];
            if (!runner_sample(rig, runner, 1, error)) return false;
            clock_sleep(fmin(clock_now() - turn_started, 0.02));
        }
    }
    return true;
}
