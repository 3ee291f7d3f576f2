/* Runs the user's command, with this process's input and output, in a process group of its own. */
#pragma once

#include "runtime/base/error.h"

typedef struct child_end {
    int status;        /* as a shell would give it, but 0 if the time limit ended the command */
    bool told_to_stop; /* this process got SIGTERM or SIGHUP, and passed it on */
} child_end;

/* Signals to this process go on to the command. After `limit_s` it gets SIGINT, as from Ctrl-C.
 * Once interrupted, it is awaited with all its descendants, so that their GPU memory is free. Fails
 * if it cannot start, with the status set. */
bool child_run(char *const *words, char *const *environment, double limit_s, child_end *end,
               error *error);
