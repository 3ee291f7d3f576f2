#include "tuner/program/timer.h"

#include "tuner/run/session.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

/* A first request may wait for PyTorch's import and for the hooks' compilation. */
enum { PATIENCE_S = 180, POLL_MS = 100 };

bool timer_start(timer *timer, error *error) {
    char *python = (char *)get_text(timer->python, "python");
    char *const arguments[] = {python, "-c", "import libtune._timer as timer; timer.main()", NULL};
    const char *const ours[] = {"TUNE_DB",     timer->db, "TUNE_TORCH",  "", "TUNE_RUN", "",
                                "TUNE_RECORD", "",        "TUNE_STRICT", ""};
    auto_free LIST(const char *) changes = {0};
    for (int i = 0; i < COUNT_OF(ours); i++) LIST_ADD(changes, ours[i]);
    FOR_MEMBERS(name, value, json_object_get(timer->python, "environment")) {
        LIST_ADD(changes, name);
        LIST_ADD(changes, json_is_string(value) ? json_string_value(value) : "");
    }
    LIST_ADD(changes, NULL);
    auto_free char **environment = environment_with(changes.items);
    timer->has_current_winners = false;
    if (!helper_start_program(&timer->helper, python, arguments, environment, error))
        return fail_in(error, "cannot start %s: ", python);
    timer->replies = fdopen(dup(timer->helper.socket), "r");
    return timer->replies || fail_memory(error);
}

static bool await_reply(const timer *timer) {
    struct pollfd socket = {timer->helper.socket, POLLIN, 0};
    const double deadline = clock_now() + PATIENCE_S;
    while (poll(&socket, 1, POLL_MS) <= 0)
        if (clock_now() > deadline || session_interruption() == STOP_NOW) return false;
    return true;
}

/* Takes over the request. */
static json_t *exchange(timer *timer, json_t *request) {
    put_integer(request, "device", timer->device);
    put_flag(request, "reopen", !timer->has_current_winners);
    timer->has_current_winners = true;
    auto_free char *body = json_line(request), *line = formatted("%s\n", body), *reply = NULL;
    size_t room = 0;
    json_decref(request);
    const bool answered =
        send(timer->helper.socket, line, strlen(line), MSG_NOSIGNAL) == (ssize_t)strlen(line) &&
        await_reply(timer) && getline(&reply, &room, timer->replies) > 0;
    return answered ? json_loads(reply, 0, NULL) : NULL;
}

json_t *timer_ask(timer *timer, const json_t *call, json_t *sizes, error *error) {
    json_t *request = json_deep_copy(call);
    if (sizes) json_object_set(request, "sizes", sizes);
    json_t *reply = exchange(timer, request);
    if (reply) return reply;
    timer_stop(timer);
    error_set(error, TUNE_SYSTEM_ERROR, "%s stopped while it timed PyTorch",
              get_text(timer->python, "python"));
    return NULL;
}

void timer_rest(timer *timer) {
    if (timer->replies) json_decref(exchange(timer, json_pack("{sb}", "rest", 1)));
}

void timer_stop(timer *timer) {
    if (timer->replies) fclose(timer->replies);
    timer->replies = NULL;
    helper_stop(&timer->helper);
}
