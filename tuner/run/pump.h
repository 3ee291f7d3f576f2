/* Waiting that keeps things moving: whatever a job waits for, the pool stays fed, trials are
 * saved and progress is shown. Each call returns false if the job must end; then it has a failure,
 * unless the command was told to stop or the call's deadline passed. */
#pragma once

#include "tuner/run/job.h"

/* Called often, while a job has the GPU. */
typedef void progress_viewer(void *context, const job *job);

enum { MOST_JOBS_AHEAD = 5 };

typedef struct pump {
    job *job;                    /* has the GPU */
    job *ahead[MOST_JOBS_AHEAD]; /* those that come next and compile meanwhile, or NULL */
    bool worker_prepared;
    double saved_at;
    double limit_s; /* for one launch */
    progress_viewer *view;
    void *context;
} pump;

/* One turn, which waits only briefly. */
bool pump_turn(pump *pump);

/* Waits until a candidate that was submitted is no longer building. */
bool pump_await_build(pump *pump, const candidate *candidate);

/* Sets the worker up for the job, unless it is. */
bool pump_prepare(pump *pump);

/* Has the worker do `task`, and frees the request. The caller frees the reply after a success. */
bool pump_ask(pump *pump, const char *task, message *request, double deadline, message *reply);

/* The same, for a request that carries one candidate and the time that it has to beat. */
bool pump_ask_about(pump *pump, const char *task, const candidate *candidate, double rival_us,
                    double deadline, message *reply);
