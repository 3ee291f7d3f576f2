/* A C program that runs one candidate, for a profiler to watch. */
#pragma once

#include "tuner/codegen/candidate.h"

typedef struct profiler {
    text main, header, source; /* profile.c, launcher.h and launcher.c */
} profiler;

/* The candidate must be built, and valid for the problem. Free the result after a failure too. */
bool profiler_write(space *space, const problem *problem, const gpu *gpu,
                    const candidate *candidate, profiler *profiler, error *error);
void profiler_free(profiler *profiler);
