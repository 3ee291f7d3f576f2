/* The worker's side: it answers the requests that worker.h lists. */
#include "tuner/measure/reference.h"
#include "tuner/measure/sharing.h"
#include "tuner/measure/vendor.h"
#include "tuner/measure/worker.h"

#include <math.h>
#include <string.h>

/* One launch, overhead and all, that takes this many times the best ends the trial. */
#define HOPELESS 3.0
#define LAUNCH_OVERHEAD_US 30.0
#define WATCH_PERIOD_S 1.0 /* of looking for other programs, during a search */

typedef struct server {
    device device;
    error failure; /* of the start, kept for the first reply */
    sharing sharing;
    bool has_kernels;
    ceilings ceilings;
    rig rig;
    vendor vendor;
} server;

static bool load_kernels(server *server, const message *request, error *error) {
    json_t *files = json_object_get(request->body, "worker_files");
    FOR_MEMBERS(name, place, files)
        if (!kernels_load(name, message_part(request, files, name, NULL), error)) return false;
    server->has_kernels = true;
    return measure_ceilings(&server->device, &server->ceilings, error);
}

static bool load_vendor(const char *name, char version[WORD_SIZE], error *error) {
    const op *op = op_of(operation_named(name));
    return !op || !op->vendor || op->vendor->load(version, error);
}

static void put_note(const server *server, size_t engines_left_out, json_t *reply) {
    const char *notes[] = {reference_take_note(),
                           engines_left_out ? "variants of the vendor's that faulted were left out"
                                            : "",
                           server->vendor.hurried && server->device.effort.is_thorough
                               ? "the budget was too short to try all of the vendor's variants"
                               : "",
                           server->vendor.absence.message};
    auto_text all = {0};
    for (int i = 0; i < COUNT_OF(notes); i++)
        if (*notes[i]) text_add(&all, "%s%s", all.length ? "; " : "", notes[i]);
    put_text(reply, "note", all.length ? all.data : "");
}

static bool prepare(server *server, message *request, json_t *reply, error *error) {
    device *device = &server->device;
    char version[WORD_SIZE] = "";
    const bool with_vendor = get_flag(request->body, "vendor");
    const double deadline = get_real(request->body, "vendor_deadline");
    const size_t left_out = json_array_size(json_object_get(request->body, "faulty_engines"));
    device->effort = effort_for(get_flag(request->body, "brief"));
    vendor_free(&server->vendor);
    rig_close(&server->rig);
    if (!server->has_kernels && !load_kernels(server, request, error)) return false;
    if (!load_vendor(get_text(request->body, "op"), version, error) ||
        !rig_open(&server->rig, device, request, error))
        return false;
    if (with_vendor && server->rig.harness.op &&
        !vendor_choose(&server->vendor, &server->rig, deadline, error)) {
        put_integer(reply, "outcome", OUTCOME_CRASH);
        put_text(reply, "detail", error->message);
        put_integer(reply, "faulty_engine", server->vendor.faulty);
        return server->vendor.faulted;
    }
    if (!rig_ready(&server->rig, error)) return false;
    put_note(server, left_out, reply);
    put_text(reply, "vendor_version", version);
    put_real(reply, "vendor_us", server->vendor.point_count ? server->vendor.time_us : NAN);
    put_real(reply, "launch_us", server->ceilings.launch_us);
    put_real(reply, "bytes_per_second", server->ceilings.bytes_per_second);
    return true;
}

static void put_verdict(json_t *reply, const verdict *verdict) {
    put_integer(reply, "outcome", verdict->outcome);
    put_text(reply, "detail", verdict->outcome == OUTCOME_OK ? "" : verdict->reason.message);
    put_real(reply, "rel_error", verdict->rel_error);
}

static void time_trial(server *server, const subject *subject, double rival_us, verdict *verdict,
                       json_t *reply) {
    rig *rig = &server->rig;
    runner runner = {.count = 1, .samples = {verdict->time_us}};
    const bool hopeless =
        rig->point_count == 1 && verdict->time_us > HOPELESS * rival_us + LAUNCH_OVERHEAD_US;
    if (hopeless ||
        (runner_create_for_all(rig, subject, verdict->time_us, &runner, &verdict->reason) &&
         runner_settle(rig, &runner, rival_us, &verdict->reason) &&
         (!rig->harness.problem.for_energy || runner_meter(rig, &runner, &verdict->reason)))) {
        if (runner.energy_count) put_real(reply, "energy_j", runner.energies[0]);
        put_real(reply, "time_us", summarise(runner.samples, runner.count).median);
        put_integer(reply, "samples", runner.count);
        put_real(reply, "longest_us", verdict->time_us);
    } else {
        verdict_of_failure(&server->device, verdict);
    }
    runner_free(&runner);
}

static bool examine(server *server, const message *request, bool confirming, json_t *reply,
                    error *error) {
    if (!confirming && !rig_ready(&server->rig, error)) return false;
    const double started = clock_now();
    subject subject;
    verdict verdict = {.rel_error = NAN};
    bool ok = true;
    if (!subject_load(&subject, request, request->body, &verdict.reason)) {
        verdict_of_failure(&server->device, &verdict);
    } else if (confirming) {
        ok = rig_confirm(&server->rig, &subject, &verdict, error);
    } else {
        rig_verify(&server->rig, &subject, &verdict);
        put_real(reply, "verify_s", clock_now() - started);
        if (verdict.outcome == OUTCOME_OK)
            time_trial(server, &subject, get_real(request->body, "rival_us"), &verdict, reply);
    }
    subject_unload(&subject);
    put_verdict(reply, &verdict);
    if (ok && verdict.reason.status == TUNE_NO_DRIVER) { /* the meter has failed, not the kernel */
        *error = verdict.reason;
        return false;
    }
    if (!ok || confirming || verdict.outcome != OUTCOME_OK) return ok;
    ok = sharing_watch(&server->sharing, &server->device, WATCH_PERIOD_S, error);
    if (server->sharing.disturbed) put_text(reply, "detail", DISTURBED_DETAIL);
    return ok;
}

static json_t *describe_runner(const runner *runner) {
    const summary summary = summarise(runner->samples, runner->count);
    json_t *result = json_object();
    put_real(result, "time_us", summary.median);
    put_real(result, "interval_us", summary.interval);
    if (runner->energy_count) {
        const struct summary energy = summarise(runner->energies, runner->energy_count);
        put_real(result, "energy_j", energy.median);
        put_real(result, "energy_interval_j", energy.interval);
    }
    return result;
}

static void put_round(const server *server, const runner *runners, int ours, int all,
                      json_t *reply) {
    json_t *times = get_array(reply, "times");
    for (int i = 0; i < all; i++) {
        json_auto_t *result = describe_runner(&runners[i]);
        const double leader_us = get_real(json_object_get(reply, "vendor"), "time_us");
        if (i < ours) {
            json_array_append(times, result);
        } else if (i - ours == VENDOR_FINALISTS) {
            json_object_set(reply, "vendor_part", result);
        } else if (!(get_real(result, "time_us") >= leader_us)) {
            put_text(result, "name", vendor_name(&server->vendor, i - ours));
            json_object_set(reply, "vendor", result);
        }
    }
}

static bool run_round(server *server, const message *request, json_t *reply, error *error) {
    rig *rig = &server->rig;
    if (rig->harness.op && !server->vendor.point_count && !server->vendor.absence.status &&
        !vendor_choose(&server->vendor, rig, get_real(request->body, "vendor_deadline"), error))
        return false;
    if (!rig_ready(rig, error)) return false;
    const json_t *finalists = json_object_get(request->body, "finalists");
    const int ours = min_int((int)json_array_size(finalists), MAX_FINALISTS);
    const op *op = rig->harness.op;
    const int all =
        ours +
        (op && server->vendor.point_count ? VENDOR_FINALISTS + (op->vendor->part != NULL) : 0);
    subject subjects[MAX_FINALISTS] = {0};
    runner runners[MAX_FINALISTS + VENDOR_FINALISTS + 1] = {0};
    verdict verdict = {.rel_error = NAN};
    bool ok = sharing_watch(&server->sharing, &server->device, 0, &verdict.reason);
    const bool disturbed_before = server->sharing.disturbed;
    for (int i = 0; ok && i < all; i++) {
        const json_t *finalist = json_array_get(finalists, (size_t)i);
        ok = i >= ours ? vendor_runner(&server->vendor, rig, i - ours, &runners[i], &verdict.reason)
                       : subject_load(&subjects[i], request, finalist, &verdict.reason) &&
                             runner_create_for_all(rig, &subjects[i], get_real(finalist, "time_us"),
                                                   &runners[i], &verdict.reason);
    }
    for (int i = 0; ok && rig->harness.problem.for_energy && i < ENERGY_ROUNDS * ours; i++)
        ok = runner_meter(rig, &runners[i % ours], &verdict.reason);
    if (ok &&
        runners_take_turns(rig, runners, all, get_real(request->body, "seconds"),
                           &verdict.reason) &&
        sharing_watch(&server->sharing, &server->device, 0, &verdict.reason)) {
        put_round(server, runners, ours, all, reply);
        put_flag(reply, "disturbed", disturbed_before || server->sharing.disturbed);
    } else {
        verdict_of_failure(&server->device, &verdict);
    }
    for (int i = 0; i < all; i++) runner_free(&runners[i]);
    for (int i = 0; i < ours; i++) subject_unload(&subjects[i]);
    put_verdict(reply, &verdict);
    return true;
}

static bool answer(server *server, message *request, json_t *reply, error *error) {
    const char *task = get_text(request->body, "do");
    if (server->failure.status != TUNE_OK) {
        *error = server->failure;
        return false;
    }
    server->device.limit_s = get_real(request->body, "limit_s");
    if (!sharing_take_turn(&server->sharing, error)) return false;
    const bool ok = strcmp(task, "prepare") == 0 ? prepare(server, request, reply, error)
                    : strcmp(task, "round") == 0
                        ? run_round(server, request, reply, error)
                        : examine(server, request, strcmp(task, "confirm") == 0, reply, error);
    sharing_end_turn(&server->sharing);
    return ok;
}

int worker_serve(void) {
    static server server;
    message request;
    char version[WORD_SIZE];
    unsetenv("NVIDIA_TF32_OVERRIDE"); /* it changes what both cuBLAS and cuDNN compute */
    if (!message_receive(HELPER_SOCKET, &request)) return 0;
    if (device_open(&server.device, (int)get_integer(request.body, "device"), &server.failure) &&
        sharing_open(&server.sharing, &server.device, &server.failure))
        load_vendor(get_text(request.body, "op"), version, &server.failure);
    message_free(&request);
    for (; message_receive(HELPER_SOCKET, &request); message_free(&request)) {
        auto_message reply = message_create();
        error error;
        if (!answer(&server, &request, reply.body, &error)) message_put_error(&reply, &error);
        message_send(HELPER_SOCKET, &reply);
    }
    return 0;
}
