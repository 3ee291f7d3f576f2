/* Going on with a command of many problems that was stopped. */
#pragma once

#include "tuner/cli/console.h"
#include "tuner/cli/shapes.h"

/* A run may go on with other GPUs of the model, and more or fewer of them. */
digest digest_of_command(const arguments *arguments, const request_list *requests);

/* Reports the problems that an earlier run of the command finished, and takes them off the list. */
bool skip_finished(const ledger *ledger, request_list *requests, console *console, error *error);
