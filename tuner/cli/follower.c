/* A follower's side of the messages that tuner/fleet/fleet.h lists. */
#include "tuner/cli/commands.h"
#include "tuner/fleet/fleet.h"
#include "tuner/report/summary.h"
#include "tuner/run/tuning.h"
#include "tuner/store/archive.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define REPORT_PERIOD_S 1.0

typedef struct follower {
    message start;
    LIST(char *) words;
    arguments arguments;
    target target;
    session session; /* open if it has a space */
    archive_mark sent;
    double sent_at;
    message reply;
} follower;

static bool add_new_records(follower *follower, message *message, error *error) {
    json_t *records = archive_read(&follower->target.db, NULL, &follower->sent, error);
    follower->sent_at = clock_now();
    return records && json_object_set_new(message->body, "records", records) == 0;
}

/* The only order that comes during a problem is to stop. */
static void keep_in_touch(void *context, const job *job) {
    follower *follower = context;
    message passing;
    error error;
    (void)job;
    if (poll(&(struct pollfd){HELPER_SOCKET, POLLIN, 0}, 1, 0) > 0) {
        raise(message_receive(HELPER_SOCKET, &passing) ? SIGINT : SIGTERM);
        message_free(&passing);
    }
    if (clock_now() - follower->sent_at < REPORT_PERIOD_S) return;
    passing = (message){json_pack("{ss}", "do", "store"), {0}};
    if (!add_new_records(follower, &passing, &error)) message_put_error(&passing, &error);
    message_send(HELPER_SOCKET, &passing);
    message_free(&passing);
}

static void take_result(void *context, const result *result) {
    const follower *follower = context;
    auto_text words = {0};
    summary_write(result, &words);
    put_text(follower->reply.body, "words", words.data);
    json_object_set_new(follower->reply.body, "result", summary_json(result));
}

/* Followers on one host share its cores, unless they were bound to their own; and its GPUs in turn,
 * unless they were given one. */
static bool take_share(const follower *follower, settings *settings, error *error) {
    const char *device = flag_text(&follower->arguments, "device");
    const int neighbours = (int)get_integer(follower->start.body, "neighbours");
    const int cores = get_flag(follower->start.body, "ranks") ? (int)sysconf(_SC_NPROCESSORS_ONLN)
                                                              : processor_count();
    int devices = 1;
    if (!flag_text(&follower->arguments, "jobs"))
        settings->jobs = max_int(min_int(settings->jobs, cores / neighbours - 1), 1);
    if (settings->dry_run || (device && strcmp(device, "all") != 0)) return true;
    if (!gpu_count(&devices, error)) return false;
    settings->device = (int)get_integer(follower->start.body, "place") % devices;
    return true;
}

static void close_session(follower *follower) {
    if (follower->session.space) session_close(&follower->session);
    follower->session = (session){0};
}

static bool open_session(follower *follower, const problem *problem, error *error) {
    session *session = &follower->session;
    if (session->space && session->space->op == op_of(problem->operation)) return true;
    close_session(follower);
    return prepare_session(&follower->arguments, &follower->target, problem, session, error) &&
           take_share(follower, &session->settings, error) && session_open(session, error);
}

/* Each problem starts from a new private database, with what the leader knows of it. */
static bool load_records(follower *follower, const json_t *records, error *error) {
    database *db = &follower->target.db;
    database_close(db);
    follower->sent_at = clock_now();
    return database_open_private(db, error) && archive_store(db, records, error) &&
           archive_mark_end(db, &follower->sent, error);
}

static bool tune_one(follower *follower, const message *order, error *error) {
    const double started = clock_now();
    const audience audience = {keep_in_touch, take_result, follower};
    request request = {0};
    copy_text(request.name, sizeof request.name, message_part(order, order->body, "name", NULL));
    copy_text(request.group, sizeof request.group, message_part(order, order->body, "group", NULL));
    if (!space_parse_problem(follower->target.space,
                             message_part(order, order->body, "problem", NULL), &request.problem,
                             error) ||
        !load_records(follower, json_object_get(order->body, "records"), error) ||
        !open_session(follower, &request.problem, error))
        return false;
    follower->session.priors = message_part(order, order->body, "priors", NULL);
    const bool tuned = tune_requests(&follower->session, &request, 1, started, &audience, error);
    return add_new_records(follower, &follower->reply, error) && tuned;
}

static bool start(follower *follower, error *error) {
    size_t bytes;
    char *packed = (char *)message_part(&follower->start, follower->start.body, "words", &bytes);
    for (char *word = packed; word < packed + bytes; word += strlen(word) + 1)
        LIST_ADD(follower->words, word);
    LIST_ADD(follower->words, NULL);
    return arguments_parse(follower->words.items, &follower->arguments, error) &&
           target_open_space(&follower->arguments, &follower->target, error);
}

int follower_serve(void) {
    static follower follower;
    error error;
    if (!message_receive(HELPER_SOCKET, &follower.start)) return 0;
    bool ok = start(&follower, &error);
    for (message order; message_receive(HELPER_SOCKET, &order); message_free(&order)) {
        if (!asks_to(&order, "tune")) continue;
        follower.reply = (message){json_pack("{ss}", "do", "done"), {0}};
        ok = ok && tune_one(&follower, &order, &error);
        if (!ok) message_put_error(&follower.reply, &error);
        message_send(HELPER_SOCKET, &follower.reply);
        message_free(&follower.reply);
    }
    close_session(&follower);
    return 0;
}
