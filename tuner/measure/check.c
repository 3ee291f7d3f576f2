#include "tuner/measure/check.h"

#include <inttypes.h>
#include <math.h>

/* A buffer's slot for its checksum; its comparison is MAX_BUFFERS further. */
enum { WORKSPACE_SLOT = 2 * MAX_BUFFERS };

/* For the reference's f64 copies, as a multiple of the buffers. */
#define AMPLE_ROOM 8.0
#define FRUGAL_ROOM 0.125

struct check {
    device *device;
    const harness *harness;
    check_recipe recipe;
    operands operands;
    guarded memory[MAX_BUFFERS];
    uint64_t checksums[MAX_BUFFERS]; /* of the starting contents and the poison around them */
    CUdeviceptr saved[MAX_BUFFERS];  /* the starting contents of an output that were uploaded */
    expected expected[MAX_BUFFERS];
    tolerance tolerances[MAX_BUFFERS];
};

/* ---- Setting up ---- */

/* f64, unless that would lose bits. Where memory is short, f32 does for what is no wider. */
static tune_dtype expected_type(const check *check, tune_dtype type) {
    if (type == TUNE_I64 || type == TUNE_U64) return type;
    return check->recipe.frugal && (type == TUNE_F32 || type_bytes(type) < 4) ? TUNE_F32 : TUNE_F64;
}

static bool fill_buffer(check *check, int i, error *error) {
    return device_fill(&check->operands.specs[i], check->operands.addresses[i], check->recipe.pass,
                       check->recipe.seed * MAX_BUFFERS + (uint64_t)i, error);
}

static bool start_buffer(check *check, int i, error *error) {
    const guarded *memory = &check->memory[i];
    return device_set(check->device, memory->start, POISON, memory->bytes, error) &&
           fill_buffer(check, i, error);
}

static bool create_buffer(check *check, int i, bool has_reference, error *error) {
    const buffer_spec *spec = &check->operands.specs[i];
    const size_t bytes = buffer_bytes(spec);
    const placement placement = check->recipe.placement;
    if (!guarded_create(check->device, bytes, placement, &check->memory[i], error)) return false;
    const CUdeviceptr address = check->operands.addresses[i] =
        guarded_place(&check->memory[i], bytes, (size_t)spec->alignment, placement);
    if (!start_buffer(check, i, error) ||
        !device_checksum(check->device, check->memory[i].start, check->memory[i].bytes, i, error))
        return false;
    if (spec->role == TUNE_INPUT) return true;
    expected *expected = &check->expected[i];
    expected->type = expected_type(check, spec->type);
    return (!has_reference || CU(error, cuMemAlloc, &expected->values,
                                 type_bytes(expected->type) * (size_t)buffer_span(spec))) &&
           (spec->start.kind < START_DATA ||
            (CU(error, cuMemAlloc, &check->saved[i], bytes) &&
             CU(error, cuMemcpyDtoDAsync, check->saved[i], address, bytes, check->device->stream)));
}

static bool read_as_doubles(check *check, CUdeviceptr from, tune_dtype type, int64_t count,
                            double *values, error *error) {
    const size_t bytes = (size_t)count * sizeof *values;
    CUdeviceptr wide = 0;
    const bool ok = CU(error, cuMemAlloc, &wide, bytes) &&
                    device_convert(from, type, wide, TUNE_F64, count, error) &&
                    device_read(check->device, wide, values, bytes, error);
    device_release(wide);
    return ok;
}

/* Judges the values at `got` by the space's own check. If they do not pass, `error` says why. */
static bool run_own_check(check *check, int i, CUdeviceptr got, tune_dtype type, bool *passed,
                          error *error) {
    const int64_t count = check->operands.specs[i].columns;
    auto_free double *values = allocate(2 * (size_t)count, sizeof *values);
    if (!read_as_doubles(check, got, type, count, values, error) ||
        !read_as_doubles(check, check->expected[i].values, check->expected[i].type, count,
                         values + count, error))
        return false;
    *passed = harness_check(check->harness, &check->operands, i, values, values + count, error);
    return true;
}

/* A reference that gives NaN, or nothing, would let wrong kernels pass or no kernel at all. */
static bool review_expected(check *check, const harness *harness, int i, error *error) {
    const buffer_spec *spec = &check->operands.specs[i];
    findings found[MAX_FINDINGS];
    if (!device_clear_findings(check->device, error) ||
        !device_compare(check->device, check->expected[i].values, check->expected[i].type,
                        check->expected[i], buffer_span(spec), (tolerance){0}, 0, error) ||
        !device_read_findings(check->device, found, error))
        return false;
    const uint64_t least = harness->op ? (uint64_t)buffer_count(spec) : 1;
    if (found->wrong)
        return refuse(error,
                      "the reference gives NaN at %s[%" PRIu64 "]; if it reads %s, give that "
                      "buffer the role \"inout\"",
                      spec->name, ~found->first_wrong, spec->name);
    if (found->written < least) return refuse(error, "the reference does not write %s", spec->name);
    bool passed = true;
    if (harness_has_check(harness, i) && !run_own_check(check, i, check->expected[i].values,
                                                        check->expected[i].type, &passed, error))
        return false;
    if (!passed) return fail_in(error, "the reference itself does not pass: ");
    check->tolerances[i] =
        harness_tolerance(harness, &check->operands, i, check->recipe.pass,
                          sqrt(found->squared_expected / (double)found->written));
    return true;
}

static bool set_up(check *check, const harness *harness, error *error) {
    const bool has_reference = harness_has_reference(harness);
    findings found[MAX_FINDINGS];
    bool ok = harness_operands(harness, &check->recipe.point, &check->operands, error) &&
              device_clear_findings(check->device, error);
    for (int i = 0; ok && i < check->operands.count; i++)
        ok = create_buffer(check, i, has_reference, error);
    const double room =
        operands_bytes(&check->operands) * (check->recipe.frugal ? FRUGAL_ROOM : AMPLE_ROOM);
    ok = ok && device_read_findings(check->device, found, error) &&
         (!has_reference ||
          harness_expect(harness, check->device, &check->operands, room, check->expected, error));
    for (int i = 0; ok && i < check->operands.count; i++) {
        check->checksums[i] = found[i].checksum;
        ok = (!check->expected[i].values || review_expected(check, harness, i, error)) &&
             (!harness_reference_writes(harness) || start_buffer(check, i, error));
    }
    return ok;
}

check *check_create(device *device, const harness *harness, const check_recipe *recipe,
                    error *error) {
    check *check = allocate(1, sizeof *check);
    check->device = device;
    check->harness = harness;
    check->recipe = *recipe;
    if (set_up(check, harness, error)) return check;
    check_free(check);
    return NULL;
}

void check_free(check *check) {
    if (!check) return;
    error lost;
    device_sync(check->device, &lost);
    for (int i = 0; i < MAX_BUFFERS; i++) {
        guarded_free(&check->memory[i]);
        device_release(check->saved[i]);
        device_release(check->expected[i].values);
    }
    free(check);
}

const operands *check_operands(const check *check) { return &check->operands; }

/* ---- Running ---- */

static bool ready_workspace(check *check, const subject *subject, guarded *memory,
                            CUdeviceptr *address, error *error) {
    const size_t bytes = round_up(subject_workspace_bytes(subject), WORKSPACE_ALIGNMENT);
    if (bytes == 0) return true;
    if (!memory->usable || memory->bytes < bytes) {
        if (!device_sync(check->device, error)) return false;
        guarded_free(memory);
        if (!guarded_create(check->device, bytes, AT_END, memory, error)) return false;
    }
    *address = guarded_place(memory, bytes, WORKSPACE_ALIGNMENT, check->recipe.placement);
    return device_set(check->device, *address, POISON, bytes, error) &&
           device_set(check->device, *address, 0, round_up(subject_zeroed_bytes(subject), 8),
                      error);
}

static bool launch_once(check *check, const subject *subject, CUdeviceptr workspace,
                        verdict *verdict) {
    device *device = check->device;
    error *error = &verdict->reason;
    float milliseconds;
    if (!device_clear_findings(device, error) || !device_sync(device, error)) return false;
    device_set_alarm(device->limit_s);
    const bool ok =
        CU(error, cuEventRecord, device->events[0], device->stream) &&
        subject_run(subject, &check->operands, workspace, device->stream, error) &&
        CU(error, cuEventRecord, device->events[1], device->stream) && device_sync(device, error) &&
        CU(error, event_elapsed_time, &milliseconds, device->events[0], device->events[1]);
    if (!ok) verdict_of_failure(device, verdict);
    device_set_alarm(0);
    if (ok) verdict->time_us = 1e3 * milliseconds;
    return ok;
}

static bool describe_mismatch(check *check, int i, const findings *found, error *error) {
    const buffer_spec *spec = &check->operands.specs[i];
    const int64_t at = (int64_t)~found->first_wrong;
    const expected *expected = &check->expected[i];
    const CUdeviceptr scratch = check->device->findings;
    union {
        double real;
        int64_t bits;
    } pair[2];
    if (!device_convert(check->operands.addresses[i] + (size_t)at * type_bytes(spec->type),
                        spec->type, scratch, TUNE_F64, 1, error) ||
        !device_convert(expected->values + (size_t)at * type_bytes(expected->type), expected->type,
                        scratch + 8, TUNE_F64, 1, error) ||
        !device_read(check->device, scratch, pair, sizeof pair, error))
        return false;
    error_set(error, TUNE_OK, "%s", spec->name);
    const bool stacked = spec->more_planes && spec->plane_stride >= spec->rows * spec->stride;
    const int64_t in_plane = stacked ? at % spec->plane_stride : at;
    if (stacked) error_append(error, "[%" PRId64 "]", at / spec->plane_stride);
    if (spec->rows > 1) error_append(error, "[%" PRId64 "]", in_plane / spec->stride);
    error_append(error, "[%" PRId64 "] ", in_plane % spec->stride);
    if (pair[1].bits == -1) {
        error_append(error, "was written, but the reference leaves it alone");
    } else if (pair[0].bits == -1) {
        error_append(error, "was not written");
    } else {
        error_append(error, "is %.9g, not %.9g", pair[0].real, pair[1].real);
    }
    error_append(error, "; %" PRIu64 " of %" PRId64 " elements are wrong", found->wrong,
                 buffer_count(spec));
    return true;
}

static bool judge_outputs(check *check, verdict *verdict) {
    const operands *operands = &check->operands;
    findings found[MAX_FINDINGS];
    bool compared = false;
    for (int i = 0; i < operands->count; i++) {
        const buffer_spec *spec = &operands->specs[i];
        if (harness_has_check(check->harness, i)) {
            bool passed;
            if (!run_own_check(check, i, operands->addresses[i], spec->type, &passed,
                               &verdict->reason))
                return false;
            if (passed) continue;
            verdict->outcome = OUTCOME_WRONG;
            return true;
        }
        if (check->expected[i].values &&
            !device_compare(check->device, operands->addresses[i], spec->type, check->expected[i],
                            buffer_span(spec), check->tolerances[i], MAX_BUFFERS + i,
                            &verdict->reason))
            return false;
        compared = compared || check->expected[i].values;
    }
    if (!compared) return true;
    if (!device_read_findings(check->device, found, &verdict->reason)) return false;
    verdict->rel_error = 0;
    for (int i = 0; i < operands->count; i++) {
        const findings *ours = &found[MAX_BUFFERS + i];
        if (ours->squared_error > 0)
            verdict->rel_error =
                fmax(verdict->rel_error, sqrt(ours->squared_error / ours->squared_expected));
        verdict->rel_error = fmax(verdict->rel_error, ours->worst_frame);
        if (!ours->wrong) continue;
        verdict->outcome = OUTCOME_WRONG;
        if (!check->tolerances[i].frame.bins)
            return describe_mismatch(check, i, ours, &verdict->reason);
        error_set(&verdict->reason, TUNE_OK,
                  "%" PRIu64 " frames of %s are wrong, from frame %" PRIu64
                  " on, by up to %.2g in L2 norm",
                  ours->wrong, operands->specs[i].name, ~ours->first_wrong, ours->worst_frame);
        return true;
    }
    return true;
}

static bool reset_output(check *check, int i, error *error) {
    const CUdeviceptr address = check->operands.addresses[i];
    const size_t bytes = buffer_bytes(&check->operands.specs[i]);
    if (check->saved[i])
        return CU(error, cuMemcpyDtoDAsync, address, check->saved[i], bytes, check->device->stream);
    return device_set(check->device, address, POISON, bytes, error) && fill_buffer(check, i, error);
}

/* With the outputs reset, every mapped byte must be as it was at the start. */
static bool judge_the_rest(check *check, CUdeviceptr workspace, size_t zeroed_bytes,
                           verdict *verdict) {
    device *device = check->device;
    error *error = &verdict->reason;
    findings found[MAX_FINDINGS];
    bool ok = device_clear_findings(device, error) &&
              (!zeroed_bytes || device_checksum(device, workspace, round_up(zeroed_bytes, 8),
                                                WORKSPACE_SLOT, error));
    for (int i = 0; ok && i < check->operands.count; i++)
        ok = (check->operands.specs[i].role == TUNE_INPUT || reset_output(check, i, error)) &&
             device_checksum(device, check->memory[i].start, check->memory[i].bytes, i, error);
    if (!ok || !device_read_findings(device, found, error)) return false;
    if (found[WORKSPACE_SLOT].checksum && verdict->outcome == OUTCOME_OK) {
        verdict->outcome = OUTCOME_WRONG;
        error_set(error, TUNE_OK, "the zeroed part of the workspace was not left zero");
    }
    for (int i = 0; i < check->operands.count; i++) {
        const buffer_spec *spec = &check->operands.specs[i];
        if (found[i].checksum == check->checksums[i]) continue;
        verdict->outcome = OUTCOME_WRONG;
        error_set(error, TUNE_OK, "%s %s was overwritten",
                  spec->role == TUNE_INPUT ? "the input" : "memory next to", spec->name);
        if (!start_buffer(check, i, error)) return false;
    }
    return true;
}

void verdict_of_failure(device *device, verdict *verdict) {
    verdict->outcome =
        device_is_healthy(device, &verdict->reason) ? OUTCOME_LAUNCH_ERROR : OUTCOME_CRASH;
}

static bool reset_all(check *check, error *error) {
    for (int i = 0; i < check->operands.count; i++)
        if (!start_buffer(check, i, error)) return false;
    return true;
}

/* Timing on lent buffers leaves results in them. */
static bool take_back_outputs(check *check, error *error) {
    for (int i = 0; i < check->operands.count && check->recipe.frugal; i++)
        if (check->operands.specs[i].role != TUNE_INPUT && !reset_output(check, i, error))
            return false;
    return true;
}

void check_run(check *check, const subject *subject, guarded *workspace, verdict *verdict) {
    *verdict = (struct verdict){.rel_error = NAN};
    CUdeviceptr address = 0;
    if (take_back_outputs(check, &verdict->reason) &&
        ready_workspace(check, subject, workspace, &address, &verdict->reason) &&
        launch_once(check, subject, address, verdict) && judge_outputs(check, verdict) &&
        judge_the_rest(check, address, subject_zeroed_bytes(subject), verdict)) {
        if (verdict->outcome == OUTCOME_WRONG)
            error_append(&verdict->reason, " (%s data, %s)",
                         check->recipe.pass == PASS_SIGNS ? "+1/-1" : "random",
                         problem_text(&check->recipe.point, PROBLEM_FULL).text);
        return;
    }
    /* A plan's first steps may have run. */
    verdict_of_failure(check->device, verdict);
    if (verdict->outcome != OUTCOME_CRASH && !reset_all(check, &verdict->reason))
        verdict->outcome = OUTCOME_CRASH;
}
