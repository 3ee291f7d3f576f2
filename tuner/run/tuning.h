/* Tunes a list of problems. While one has its final round, the next one compiles. */
#pragma once

#include "tuner/run/pump.h"
#include "tuner/run/result.h"

/* With a deadline, no problem gets less than this. Those that it finds unstarted are left out. */
#define LEAST_SHARE_S 0.2

typedef struct audience {
    progress_viewer *view;
    void (*hear)(void *context, const result *result);
    void *context;
} audience;

/* A problem without a result does not end the run. Bad input, a bad database and a missing library
 * do: then this returns false. `started` is when the first problem's budget began. */
bool tune_requests(session *session, const request *requests, int count, double started,
                   const audience *audience, error *error);
