#include "tuner/fleet/leader.h"

#include "tuner/run/priors.h"
#include "tuner/store/archive.h"

#include <stdio.h>

enum { FREE = -1, GONE = -2 };

typedef struct leader {
    fleet *fleet;
    database *db;
    const request *requests;
    result_taker *take;
    void *context;
    int *tasks;        /* of each member: a request's index, FREE or GONE */
    int *deaths;       /* of members, while they had each request */
    LIST(int) waiting; /* the next is last */
    int busy, alive;
} leader;

static bool hand_out(leader *leader, int member, error *error) {
    const int task = leader->waiting.items[--leader->waiting.count];
    const request *request = &leader->requests[task];
    const problem_words key = problem_text(&request->problem, PROBLEM_KEY),
                        full = problem_text(&request->problem, PROBLEM_FULL);
    auto_text priors = {0};
    auto_cursor kin =
        winners_select(leader->db, (winner_filter){.op = request->problem.name}, error);
    for (winner_row winner; winners_next(&kin, &winner);) priors_write_line(&priors, &winner);
    json_t *records = kin.ok ? archive_read(leader->db, key.text, NULL, error) : NULL;
    if (records) {
        message order = {json_pack("{so}", "records", records), {0}};
        message_attach(&order, order.body, "problem", full.text, strlen(full.text));
        message_attach(&order, order.body, "name", request->name, strlen(request->name));
        message_attach(&order, order.body, "group", request->group, strlen(request->group));
        message_attach(&order, order.body, "priors", priors.data, priors.length);
        fleet_send(leader->fleet, member, "tune", &order);
        leader->tasks[member] = task;
        leader->busy++;
    }
    return records;
}

/* A problem that two members have died of would be the end of them all. */
static bool lose(leader *leader, int member, bool died, error *error) {
    const int task = leader->tasks[member];
    leader->tasks[member] = GONE;
    leader->busy -= task >= 0;
    if (task >= 0) LIST_ADD(leader->waiting, task);
    if (--leader->alive == 0 || (task >= 0 && died && ++leader->deaths[task] == 2)) return false;
    fprintf(stderr, "tune: %s %d drops out: %s\n", leader->fleet->transport ? "rank" : "device",
            member, error->message);
    return true;
}

static bool hear(leader *leader, int member, const message *heard, error *error) {
    const json_t *records = json_object_get(heard->body, "records");
    json_t *result = json_object_get(heard->body, "result");
    if (json_array_size(records) > 0 && !archive_store(leader->db, records, error)) return false;
    if (result) leader->take(leader->context, json_incref(result), get_text(heard->body, "words"));
    if (!message_ok(heard, error))
        return error->status != TUNE_BAD_ARGUMENT && lose(leader, member, false, error);
    if (asks_to(heard, "lost")) {
        error_set(error, TUNE_SYSTEM_ERROR, "the process that was tuning has died");
        return lose(leader, member, true, error);
    }
    if (asks_to(heard, "done")) leader->tasks[member] = FREE, leader->busy--;
    return true;
}

static bool take_turn(leader *leader, error *error) {
    message heard;
    for (int member = 0; member < leader->fleet->size; member++)
        if (leader->tasks[member] == FREE && leader->waiting.count > 0 && !session_interruption() &&
            !hand_out(leader, member, error))
            return false;
    int member;
    if (!fleet_receive(leader->fleet, &member, &heard)) return true;
    const bool ok = leader->tasks[member] == GONE || hear(leader, member, &heard, error);
    message_free(&heard);
    return ok;
}

static void stop_all(const fleet *fleet) {
    for (int member = 0; member < fleet->size; member++) {
        message order = message_create();
        fleet_send(fleet, member, "stop", &order);
    }
}

bool lead_fleet(fleet *fleet, database *db, const request *requests, int count, result_taker *take,
                void *context, error *error) {
    leader leader = {fleet,
                     db,
                     requests,
                     take,
                     context,
                     allocate((size_t)fleet->size, sizeof(int)),
                     allocate((size_t)count + 1, sizeof(int)),
                     .alive = fleet->size};
    for (int i = 0; i < fleet->size; i++) leader.tasks[i] = FREE;
    for (int i = count - 1; i >= 0; i--) LIST_ADD(leader.waiting, i);
    bool ok = session_catch_interruptions(error), told = false;
    while (ok && session_interruption() != STOP_NOW &&
           (leader.busy > 0 || (leader.waiting.count > 0 && !session_interruption()))) {
        if (session_interruption() && !told) stop_all(fleet), told = true;
        ok = take_turn(&leader, error);
    }
    free(leader.waiting.items);
    free(leader.deaths);
    free(leader.tasks);
    return ok;
}
