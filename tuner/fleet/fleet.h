/* Tuning on many GPUs. A leader hands out problems, and alone opens the database. Each follower is
 * a helper process that tunes on one GPU into a private database, and sends back what that gains.
 * A message names what to "do":
 *
 *   to a follower   start  the command's words, and its place among those on its host
 *                   tune   a problem, its records, and other winners as priors
 *                   stop   as Ctrl-C does
 *   to the leader   store  new records
 *                   done   the rest of them, and the result or an error
 *                   lost   the follower has died
 */
#pragma once

#include "tuner/base/message.h"
#include "tuner/base/process.h"

#include <string.h>

/* Between the ranks of a job. Rank 0 leads, and each of the others relays for one follower. */
typedef struct transport {
    int rank, size;
    int place, neighbours; /* among the ranks on this host */
    void (*send)(int rank, const message *message);
    bool (*poll)(int *rank, message *message); /* does not wait */
} transport;

/* The first `local` members are this process's own helpers, and the rest are ranks. */
typedef struct fleet {
    int size, local;
    helper *helpers;
    const transport *transport;
} fleet;

/* With a transport, a member for each rank; otherwise `local` of them. Close it after a failure
 * too. */
bool fleet_open(fleet *fleet, const transport *transport, int local, char **words, error *error);
void fleet_close(fleet *fleet);

/* Frees the message. */
void fleet_send(const fleet *fleet, int member, const char *task, message *message);

/* Waits briefly. */
bool fleet_receive(fleet *fleet, int *member, message *message);

/* What the other ranks do, until rank 0 dismisses them. */
void fleet_relay(const transport *transport);
void fleet_dismiss(const transport *transport);

static inline bool asks_to(const message *message, const char *task) {
    return strcmp(get_text(message->body, "do"), task) == 0;
}
