/* The command's side of the worker. */
#include "tuner/measure/worker.h"

#include "tuner/measure/device.h"
#include "tuner/measure/outcome.h"

#include <string.h>
#include <sys/wait.h>

bool worker_start(worker *worker, const char *op, error *error) {
    if (worker->helper.pid) return true;
    if (!helper_start(&worker->helper, "worker", error)) return false;
    auto_message greeting = message_create();
    put_integer(greeting.body, "device", worker->device);
    put_text(greeting.body, "op", op);
    message_send(worker->helper.socket, &greeting);
    return true;
}

void worker_stop(worker *worker) {
    helper_stop(&worker->helper);
    worker->busy = false;
}

/* If it has died, sending fails, and receiving then says how. */
void worker_send(worker *worker, const message *request) {
    message_send(worker->helper.socket, request);
    worker->busy = true;
}

message worker_receive(worker *worker) {
    message reply;
    worker->busy = false;
    if (message_receive(worker->helper.socket, &reply)) {
        if (get_integer(reply.body, "outcome") == OUTCOME_CRASH) worker_stop(worker);
        return reply;
    }
    const int status = helper_wait(&worker->helper);
    const bool timed_out = WIFEXITED(status) && WEXITSTATUS(status) == TIMEOUT_EXIT_STATUS;
    auto_free char *detail =
        timed_out ? duplicate_text("it was still running at the time limit")
                  : formatted("the worker died (%s)",
                              WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "exited");
    reply = message_create();
    put_integer(reply.body, "outcome", timed_out ? OUTCOME_TIMEOUT : OUTCOME_CRASH);
    put_text(reply.body, "detail", detail);
    return reply;
}
