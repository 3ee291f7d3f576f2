#pragma once

#include "tuner/run/job.h"

/* Warns of each parameter that seems to change no compiled code: some candidates that differ in it
 * have the same cubin and plan, and so do all that differ in it alone. It looks at
 * users' own kernels, and at families that have `defines`. */
void idle_parameters_warn(const job *job);
