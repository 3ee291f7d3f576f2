#include "tuner/fleet/fleet.h"

#include <poll.h>

enum { WAIT_MS = 5 };

static message saying(const char *task) {
    message message = message_create();
    put_text(message.body, "do", task);
    return message;
}

static bool start_follower(helper *helper, const message *start, int place, int neighbours,
                           error *error) {
    if (!helper_start(helper, "follower", error)) return false;
    put_integer(start->body, "place", place);
    put_integer(start->body, "neighbours", neighbours);
    message_send(helper->socket, start);
    return true;
}

static bool hear_followers(helper *helpers, int count, int *which, message *heard) {
    auto_free struct pollfd *sockets = allocate((size_t)count, sizeof *sockets);
    for (int i = 0; i < count; i++)
        sockets[i] = (struct pollfd){helpers[i].pid ? helpers[i].socket : -1, POLLIN, 0};
    const bool ready = poll(sockets, (nfds_t)count, WAIT_MS) > 0;
    for (*which = 0; *which < count - 1 && !sockets[*which].revents;) ++*which;
    if (ready && !message_receive(helpers[*which].socket, heard)) {
        helper_stop(&helpers[*which]);
        *heard = saying("lost");
    }
    return ready;
}

/* ---- The leader's side ---- */

bool fleet_open(fleet *fleet, const transport *transport, int local, char **words, error *error) {
    if (transport) local = 1;
    *fleet = (struct fleet){transport ? transport->size : local, local,
                            allocate((size_t)local, sizeof(helper)), transport};
    auto_message start = saying("start");
    auto_text packed = {0};
    for (; *words; words++) text_add_bytes(&packed, *words, strlen(*words) + 1);
    message_attach(&start, start.body, "words", packed.data, packed.length);
    put_flag(start.body, "ranks", transport);
    bool ok = true;
    for (int i = 0; ok && i < local; i++)
        ok = start_follower(&fleet->helpers[i], &start, transport ? transport->place : i,
                            transport ? transport->neighbours : local, error);
    for (int rank = 1; ok && transport && rank < transport->size; rank++)
        transport->send(rank, &start);
    return ok;
}

void fleet_close(fleet *fleet) {
    for (int i = 0; i < fleet->local; i++) helper_stop(&fleet->helpers[i]);
    free(fleet->helpers);
}

void fleet_send(const fleet *fleet, int member, const char *task, message *message) {
    put_text(message->body, "do", task);
    if (member >= fleet->local) {
        fleet->transport->send(member, message);
    } else if (fleet->helpers[member].pid) {
        message_send(fleet->helpers[member].socket, message);
    }
    message_free(message);
}

bool fleet_receive(fleet *fleet, int *member, message *message) {
    return (fleet->transport && fleet->transport->poll(member, message)) ||
           hear_followers(fleet->helpers, fleet->local, member, message);
}

/* A rank may be in the middle of sending, so its messages are taken until it has answered. */
void fleet_dismiss(const transport *transport) {
    auto_message dismissal = saying("dismiss");
    message heard;
    for (int rank = 1; rank < transport->size; rank++) transport->send(rank, &dismissal);
    for (int rank, staying = transport->size - 1; staying > 0;) {
        if (transport->poll(&rank, &heard)) {
            staying -= asks_to(&heard, "dismiss");
            message_free(&heard);
        } else {
            clock_sleep(1e-3 * WAIT_MS);
        }
    }
}

/* ---- Another rank's side ---- */

static void pass_down(const transport *transport, helper *follower, const message *order) {
    error error;
    if (!asks_to(order, "start")) {
        if (follower->pid) message_send(follower->socket, order);
    } else if (!start_follower(follower, order, transport->place, transport->neighbours, &error)) {
        auto_message lost = saying("lost");
        message_put_error(&lost, &error);
        transport->send(0, &lost);
    }
}

void fleet_relay(const transport *transport) {
    helper follower = {0};
    for (bool dismissed = false; !dismissed;) {
        auto_message passing = {0};
        int sender;
        if (transport->poll(&sender, &passing)) {
            dismissed = asks_to(&passing, "dismiss");
            if (dismissed) transport->send(0, &passing);
            if (!dismissed) pass_down(transport, &follower, &passing);
        } else if (hear_followers(&follower, 1, &sender, &passing)) {
            transport->send(0, &passing);
        }
    }
    helper_stop(&follower);
}
