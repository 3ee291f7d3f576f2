/* Progress on stderr: a live bar on a terminal, and otherwise a plain line now and then. */
#pragma once

#include "tuner/run/job.h"

/* Start from zero. */
typedef struct progress {
    double shown_at;
    bool on_screen;
} progress;

void progress_show(progress *progress, const job *job);

/* Call before printing anything else. */
void progress_clear(progress *progress);
