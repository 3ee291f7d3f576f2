/* The workspaces that the library keeps for one kernel in one context: one for each stream, and one
 * for each captured graph, which may be replayed on any stream. The caller does the locking. */
#pragma once

#include "runtime/plan/executor.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct workspace {
    unsigned long long stream, capture;
    CUdeviceptr memory;
    pthread_mutex_t in_use; /* keeps two threads from interleaving their steps on its stream */
    atomic_int holders;     /* the list, and a graph until it is destroyed */
    struct workspace *next;
} workspace;

/* The one for this stream, or for the graph that it is capturing. The workspace of a destroyed
 * graph serves the next capture, and any others are freed by the next launch. */
workspace *workspace_for(workspace **list, const plan *plan, CUstream stream, error *error);

/* With `in_context` false, the memory is known to have gone with its context. */
void workspaces_free(workspace *list, bool in_context);
