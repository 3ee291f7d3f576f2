/* One problem being tuned: its search, and each candidate's way from proposal to outcome. */
#pragma once

#include "tuner/codegen/resources.h"
#include "tuner/measure/outcome.h"
#include "tuner/run/session.h"

typedef enum trial_stage {
    TRIAL_COMPILING,
    TRIAL_READY, /* for the GPU */
    TRIAL_COPY,  /* waits for the outcome of its twin, which has the same cubin and plan */
    TRIAL_DONE
} trial_stage;

/* A search's first proposals are its likeliest winners. They are often the slowest to compile. */
enum { FAVOURITES = 3 };

typedef struct trial {
    point point;
    char *config;
    digest fingerprint, binary;
    candidate *candidate; /* dropped once it cannot win */
    trial_stage stage;
    const struct trial *twin;
    bool resumed, saved, is_favourite;

    outcome outcome;
    char *detail;
    double time_us, energy_j, rel_error;
    double longest_us; /* at the largest size of a range */
    int samples;
    resources resources;
    double search_s, compile_s, verify_s, elapsed_s;
} trial;

typedef struct job {
    session *session;
    const request *request;
    problem_words key;
    instance *instance;
    search *search;
    message harness;      /* the worker's request to prepare, without the kernels */
    candidate *reference; /* a user's reference kernel, or NULL */
    digest context;       /* what fingerprints cover besides the candidate */

    LIST(trial *) trials;
    LIST(trial *) open; /* those that are not done */
    int proposed, resumed, built, counts[OUTCOME_COUNT];
    const trial *best;
    bool searching; /* false once there is nothing more to propose */
    bool launched;  /* true once the GPU has judged a trial of this search */
    bool disturbed; /* whether another program was using the GPU at the last trial that passed */
    double started, budget_s;
    error failure; /* ends the job; it may come while another job has the GPU */

    json_t *prepared; /* the worker's reply, once it has been set up for this job */
    int64_t run;      /* its row in the database, once it has one */
} job;

/* Never NULL: see `failure`. The session and request must outlive it. */
job *job_create(session *session, const request *request);
void job_free(job *job);

static inline bool job_failed(const job *job) { return job->failure.status != TUNE_OK; }

/* What the search makes small: a time, or an energy. */
static inline double trial_cost(const job *job, const trial *trial) {
    return job->request->problem.for_energy ? trial->energy_j : trial->time_us;
}

/* Has the search go on from the nearest winners, as they are now. */
bool job_take_hints(job *job, error *error);

/* Takes in finished compilations, and proposes a candidate if the pool has room and there have been
 * fewer than `most_proposed`. Returns whether calling again at once would do more. */
bool job_feed(job *job, int most_proposed);

/* A candidate that is ready for the GPU, or NULL. Favourites and untried families go first. */
trial *job_next_ready(const job *job);

/* Whether such a candidate is on its way. */
bool job_awaits_favourite(const job *job);
bool job_awaits_family(const job *job);

/* Gives a trial its outcome, and tells the search. */
void job_finish_trial(job *job, trial *trial, outcome outcome, const char *detail);

/* Takes back an "ok" that a later, stricter check has contradicted. */
void job_disqualify(job *job, trial *trial, outcome outcome, const char *detail);

/* Adds a trial for the point, with its candidate generated; or NULL after a failure. */
trial *job_add_trial(job *job, const point *point);

/* Stops proposing, and forgets the candidates that are still on their way. */
void job_stop_searching(job *job);

/* Fails the job if its template is broken: some candidates did not compile, and none did. */
void job_check_template(job *job);
