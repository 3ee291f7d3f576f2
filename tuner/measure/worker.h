/* The process that runs candidates, so that a fault or a hang costs one candidate and one restart.
 * A request names what to "do":
 *
 *   prepare   the problem, its harness and the check kernels -> ceilings and versions
 *   trial     a plan and cubin, the time to beat             -> outcome, time, error
 *   round     the finalists and a duration                   -> their times and the vendor's
 *   confirm   a plan and cubin                               -> outcome, error
 *
 * If a variant of the vendor's costs it the context, the reply to "prepare" is a crash that names
 * the "faulty_engine".
 */
#pragma once

#include "tuner/base/message.h"
#include "tuner/base/process.h"

enum { MAX_FINALISTS = 64 }; /* one for each family of a space */

/* Start from zero, with the device set. */
typedef struct worker {
    int device;
    helper helper;
    bool busy; /* a reply is due */
} worker;

/* Starts it if need be, so that it makes its context and loads the vendor's library for `op`
 * while the command does other things. */
bool worker_start(worker *worker, const char *op, error *error);
void worker_stop(worker *worker);

void worker_send(worker *worker, const message *request);

/* Takes the reply that is due. If the worker has died or lost its context, the reply has the
 * outcome "crash" or "timeout", and the worker is no longer running. */
message worker_receive(worker *worker);

/* The worker's side. Returns its exit status. */
int worker_serve(void);
