/* All of `tune` and `tune-mpi` but their main functions. */
#pragma once

#include "tuner/fleet/fleet.h"

/* Call it first. If this process is another's helper, it does that work and does not return. */
void program_start(char **argv);

/* Returns the exit status. `transport` leads to the other ranks, or is NULL. */
int program_run_command(char **argv, const transport *transport);
