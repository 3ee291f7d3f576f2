#include "tuner/run/session.h"

#include "tuner/codegen/compiler.h"
#include "tuner/measure/reference.h"
#include "tuner/vendor/library.h"

#include <signal.h>
#include <stdio.h>

bool request_of_winner(const winner_row *winner, request *request) {
    error unreadable;
    *request = (struct request){0};
    copy_text(request->name, sizeof request->name, winner->name);
    copy_text(request->group, sizeof request->group, winner->group);
    if (problem_parse(&request->problem, winner->problem, &unreadable)) return true;
    request->problem.count = 0;
    return false;
}

static volatile sig_atomic_t interrupted;

static void note_interruption(int signal_number) {
    interrupted = signal_number == SIGINT && interrupted == UNINTERRUPTED ? WIND_UP : STOP_NOW;
}

interruption session_interruption(void) { return (interruption)interrupted; }

bool session_catch_interruptions(error *error) {
    const struct sigaction action = {.sa_handler = note_interruption, .sa_flags = SA_RESTART};
    return (sigaction(SIGINT, &action, NULL) == 0 && sigaction(SIGTERM, &action, NULL) == 0 &&
            sigaction(SIGHUP, &action, NULL) == 0) ||
           fail(error, TUNE_SYSTEM_ERROR, "cannot catch signals");
}

/* The worker starts first: its context takes longest, and needs nothing from the rest. */
static bool open_gpu(session *session, error *error) {
    const op *op = session->space->op;
    session->worker.device = session->settings.device;
    if (!worker_start(&session->worker, op ? op->operation->name : "", error)) return false;
    if (gpu_query(session->settings.device, &session->gpu, error)) return true;
    if (!session->settings.compare_only)
        error_append(error,
                     "\n  To generate and compile without one, add --dry-run --arch sm_90a.");
    return false;
}

static bool submit_worker_file(session *session, const char *folder, const char *name,
                               const operation *operation, error *error) {
    auto_free char *path = formatted("%s/%s", folder, name);
    worker_file file = {.build = candidate_of_template(
                            session->space->lua, "builtin:templates/measure/worker.cu",
                            reference_template_names(path, operation), &session->gpu, error)};
    if (!file.build) return false;
    copy_text(file.name, sizeof file.name, name);
    LIST_ADD(session->worker_files, file);
    pool_submit(session->pool, file.build);
    return true;
}

/* No candidate is timed before these are built, so they are in files that compile side by side. */
static bool submit_worker_files(session *session, error *error) {
    const op *op = session->space->op;
    bool ok = submit_worker_file(session, "measure", "check.cu", NULL, error);
    if (!op) return ok;
    for (int i = 0; ok && op->vendor && i < MOST_VENDOR_FILES && op->vendor->kernels[i]; i++)
        ok = submit_worker_file(session, "vendor", op->vendor->kernels[i], op->operation, error);
    return ok && submit_worker_file(session, operation_short_name(op->operation), "reference.cu",
                                    op->operation, error);
}

bool session_open(session *session, error *error) {
    const settings *settings = &session->settings;
    const bool writes = !settings->dry_run && !settings->compare_only;
    if (!session_catch_interruptions(error) ||
        (writes && !database_check_writable(session->db, error)) ||
        (!settings->dry_run && !open_gpu(session, error)) ||
        !compiler_supports(session->gpu.arch, error))
        return false;
    session->compiler = compiler_version(error);
    snprintf(session->limits, sizeof session->limits, "(--timeout %gs --compile-timeout %gs)",
             settings->timeout_s, settings->compile_timeout_s);
    session->pool = pool_create(settings->jobs, settings->compile_timeout_s);
    return settings->dry_run || submit_worker_files(session, error);
}

void session_close(session *session) {
    helper_kill(&session->worker.helper);
    pool_free(session->pool);
    worker_stop(&session->worker);
    for (int i = 0; i < session->worker_files.count; i++)
        candidate_free(session->worker_files.items[i].build);
    free(session->worker_files.items);
}
