/* What one command's problems share: the space, the database, the compile pool and the worker. */
#pragma once

#include "tuner/codegen/pool.h"
#include "tuner/measure/worker.h"
#include "tuner/run/conditions.h"
#include "tuner/search/search.h"

typedef struct settings {
    const char *config; /* or NULL */
    strategy strategy;
    int64_t seed;
    int max_trials, jobs, device;
    double budget_s, timeout_s, compile_timeout_s;
    double deadline; /* if not 0, the requests divide the time until then, in place of budget_s */
    conditions conditions;
    bool priors, resume, dry_run;
    bool plain_reference; /* check against reference.cu, even where the vendor has a reference */
    bool compare_only;    /* time the stored winner, and change nothing */
    bool by_family;       /* or rather each family's best stored trial */
} settings;

/* A problem to tune, with its labels. */
typedef struct request {
    problem problem;
    char name[128], group[128];
    double share;     /* of the time until the session's deadline */
    bool for_pytorch; /* it will be timed beside PyTorch, so it can do without a baseline */
} request;

typedef LIST(request) request_list;

/* False, and with no fields, if a later release has stored some that this one does not know. */
bool request_of_winner(const winner_row *winner, request *request);

/* Some of the worker's own kernels. */
typedef struct worker_file {
    char name[WORD_SIZE];
    candidate *build;
} worker_file;

typedef struct session {
    settings settings;
    space *space;
    gpu gpu;
    database *db;
    const char *priors; /* winners that the database lacks, or NULL */
    const char *compiler;
    char limits[80]; /* the flags that limit time, with which a timeout's detail ends */
    pool *pool;
    worker worker;
    LIST(worker_file) worker_files;
} session;

/* Needs the settings, space and database set, and the GPU too for a dry run. Close it after a
 * failure too. */
bool session_open(session *session, error *error);
void session_close(session *session);

typedef enum interruption {
    UNINTERRUPTED,
    WIND_UP, /* Ctrl-C: stop searching, and finish the problem with what was measured */
    STOP_NOW /* a second Ctrl-C, or SIGTERM: save the trials and leave */
} interruption;

bool session_catch_interruptions(error *error); /* session_open does too */
interruption session_interruption(void);
