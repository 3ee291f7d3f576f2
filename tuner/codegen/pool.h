/* Compiles candidates in helper processes. NVRTC cannot be interrupted, and threads in one process
 * queue on its locks; a process can be killed at its time limit. */
#pragma once

#include "tuner/codegen/candidate.h"

typedef struct pool pool;

/* Processes start when there is work for them. */
pool *pool_create(int size, double limit_s);
void pool_free(pool *pool);

/* The candidate is BUILDING until a pool_poll changes that, and must live until then or be
 * cancelled. */
void pool_submit(pool *pool, candidate *candidate);
void pool_cancel(pool *pool, candidate *candidate);

/* Whether a candidate submitted now would start at once. */
bool pool_has_room(const pool *pool);

/* Starts what is queued and takes in what is done. Waits up to `seconds` for a build to end, a
 * signal, or input on `other`, a descriptor or -1; `other_ready` says whether that has any. */
bool pool_poll(pool *pool, double seconds, int other, bool *other_ready, error *error);

/* Builds one candidate and waits for it. A compile error is bad input. */
bool pool_build(pool *pool, candidate *candidate, error *error);

/* The helper's side. Returns its exit status. */
int pool_serve(void);
