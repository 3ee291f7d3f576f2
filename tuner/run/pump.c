#include "tuner/run/pump.h"

#include "tuner/run/history.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#define SAVE_PERIOD_S 0.5
#define TURN_S 0.05

/* Of the budget: trying the vendor's variants ends by then, or that long after a late start. */
#define SET_UP_SHARE 0.6
#define LATE_SET_UP_SHARE 0.15

/* A short --timeout is there to cut slow candidates. Set-up launches none: it measures the GPU's
 * ceilings and the vendor's variants, and the run cannot do without them. */
#define SHORTEST_SET_UP_LIMIT_S 1.0

enum { MOST_FAULTY_ENGINES = 16 };

/* Until the GPU has run a candidate, the input may yet prove bad, and must then leave no trace. */
static bool save_if_due(pump *pump) {
    job *job = pump->job;
    if (!job->launched || clock_now() - pump->saved_at < SAVE_PERIOD_S) return true;
    pump->saved_at = clock_now();
    return history_save_trials(job, &job->failure);
}

/* Every job's favourites compile first. Then comes this job's search, and once that ends, the next.
 */
static bool feed(pump *pump) {
    bool more = job_feed(pump->job, FAVOURITES);
    for (int i = 0; !more && i < MOST_JOBS_AHEAD && pump->ahead[i]; i++)
        more = job_feed(pump->ahead[i], FAVOURITES);
    job *searcher = pump->job->searching ? pump->job : pump->ahead[0];
    return more || (searcher && job_feed(searcher, INT_MAX));
}

static bool turn(pump *pump, bool *reply_ready) {
    job *job = pump->job;
    const session *session = job->session;
    const int open_before = job->open.count;
    const bool more = feed(pump);
    const bool has_work = job->open.count != open_before ||
                          (!session->worker.busy && job->prepared && job_next_ready(job));
    pump->view(pump->context, job);
    return !job_failed(job) && session_interruption() != STOP_NOW && save_if_due(pump) &&
           pool_poll(session->pool, more || has_work ? 0 : TURN_S,
                     session->worker.busy ? session->worker.helper.socket : -1, reply_ready,
                     &job->failure);
}

bool pump_turn(pump *pump) {
    bool unused;
    return turn(pump, &unused);
}

bool pump_await_build(pump *pump, const candidate *candidate) {
    while (candidate->state == BUILDING)
        if (!pump_turn(pump)) return false;
    return true;
}

/* A comparison has no budget, and a brief timing takes the first variant that works. */
static double vendor_deadline(const job *job) {
    const settings *settings = &job->session->settings;
    if (settings->conditions.timing == TIMING_BRIEF) return 0;
    if (settings->compare_only) return INFINITY;
    return fmax(job->started + SET_UP_SHARE * job->budget_s,
                clock_now() + LATE_SET_UP_SHARE * job->budget_s);
}

static bool exchange(pump *pump, const char *task, const message *request, double deadline,
                     message *reply) {
    worker *worker = &pump->job->session->worker;
    put_text(request->body, "do", task);
    put_real(request->body, "limit_s", pump->limit_s);
    put_real(request->body, "vendor_deadline", vendor_deadline(pump->job));
    worker_send(worker, request);
    for (bool ready = false; !ready;) {
        if (clock_now() < deadline && turn(pump, &ready)) continue;
        worker_stop(worker);
        return pump->worker_prepared = false;
    }
    *reply = worker_receive(worker);
    const bool ok = message_ok(reply, &pump->job->failure);
    /* An error may have cost the context, and the next job deserves a clean one. */
    if (!ok) worker_stop(worker);
    if (!ok) message_free(reply);
    if (!worker->helper.pid) pump->worker_prepared = false;
    return ok;
}

static bool await_worker_files(pump *pump) {
    const session *session = pump->job->session;
    for (int i = 0; i < session->worker_files.count; i++) {
        const candidate *build = session->worker_files.items[i].build;
        if (!pump_await_build(pump, build)) return false;
        if (build->state != BUILT)
            return fail(&pump->job->failure, TUNE_NO_DRIVER, "NVRTC does not work: %s", build->log);
    }
    return true;
}

/* The kernels are added to the job's own request once, and a restart sends it again. */
static bool attach_kernels(pump *pump) {
    job *job = pump->job;
    if (json_object_get(job->harness.body, "worker_files")) return true;
    if (!await_worker_files(pump) || (job->reference && !pump_await_build(pump, job->reference)))
        return false;
    if (job->reference && job->reference->state != BUILT)
        return refuse(&job->failure, "%s", job->reference->log);
    json_t *cubins = json_object();
    json_object_set_new(job->harness.body, "worker_files", cubins);
    for (int i = 0; i < job->session->worker_files.count; i++) {
        const worker_file *file = &job->session->worker_files.items[i];
        message_attach(&job->harness, cubins, file->name, file->build->cubin.data,
                       file->build->cubin.length);
    }
    if (job->reference) {
        json_object_set_new(job->harness.body, "reference", json_object());
        candidate_attach(job->reference, &job->harness,
                         json_object_get(job->harness.body, "reference"));
    }
    return true;
}

/* Some of cuDNN's engines fault on some sizes. Each costs a worker, and the next leaves it out. */
static bool exchange_preparation(pump *pump, message *reply) {
    job *job = pump->job;
    json_t *faulty = get_array(job->harness.body, "faulty_engines");
    while (exchange(pump, "prepare", &job->harness, INFINITY, reply)) {
        json_t *engine = json_object_get(reply->body, "faulty_engine");
        if (!engine || json_array_size(faulty) == MOST_FAULTY_ENGINES) return true;
        json_array_append(faulty, engine);
        message_free(reply);
        if (!worker_start(&job->session->worker, job->request->problem.name, &job->failure)) break;
    }
    return false;
}

bool pump_prepare(pump *pump) {
    job *job = pump->job;
    message reply;
    if (pump->worker_prepared) return true;
    if (!worker_start(&job->session->worker, job->request->problem.name, &job->failure) ||
        !attach_kernels(pump))
        return false;
    /* The vendor's variants are tried while the first candidates compile; after a restart they
     * can wait for the final round. */
    put_flag(job->harness.body, "vendor", !job->prepared);
    const double limit_s = pump->limit_s;
    pump->limit_s = fmax(job->session->settings.timeout_s, SHORTEST_SET_UP_LIMIT_S);
    const bool answered = exchange_preparation(pump, &reply);
    pump->limit_s = limit_s;
    if (answered && get_integer(reply.body, "outcome") != OUTCOME_OK)
        error_set(&job->failure, job->reference ? TUNE_BAD_ARGUMENT : TUNE_CUDA_ERROR,
                  "the reference failed: %s", get_text(reply.body, "detail"));
    if (answered && !job_failed(job) && !job->prepared) job->prepared = json_incref(reply.body);
    if (answered) message_free(&reply);
    if (job->failure.status == TUNE_BAD_ARGUMENT && job->instance->harness &&
        strncmp(job->failure.message, "the reference", 13) == 0)
        error_prefix(&job->failure, "%s: ", get_text(job->instance->harness, "place"));
    return pump->worker_prepared = answered && !job_failed(job);
}

bool pump_ask(pump *pump, const char *task, message *request, double deadline, message *reply) {
    const bool ok = pump_prepare(pump) && exchange(pump, task, request, deadline, reply);
    message_free(request);
    return ok;
}

bool pump_ask_about(pump *pump, const char *task, const candidate *candidate, double rival_us,
                    double deadline, message *reply) {
    message request = message_create();
    candidate_attach(candidate, &request, request.body);
    put_real(request.body, "rival_us", rival_us);
    return pump_ask(pump, task, &request, deadline, reply);
}
