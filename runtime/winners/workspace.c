#include "runtime/winners/workspace.h"

#include <stdlib.h>

/* The driver calls this from a thread of its own, in which no CUDA call is allowed. */
static void let_go(void *held) {
    if (atomic_fetch_sub(&((workspace *)held)->holders, 1) == 1) free(held);
}

static bool is_abandoned(const workspace *each) { return each->capture && each->holders == 1; }

void workspaces_free(workspace *list, bool in_context) {
    for (workspace *next; list; list = next) {
        next = list->next;
        if (in_context) device_memory_free(list->memory);
        let_go(list);
    }
}

/* Keeps one, so that a program that captures again and again allocates only once. */
static workspace *sweep(workspace **list) {
    workspace *spare = NULL;
    for (workspace **link = list, *each; (each = *link);) {
        if (!is_abandoned(each) || !spare) {
            if (!spare && is_abandoned(each)) spare = each;
            link = &each->next;
            continue;
        }
        *link = each->next;
        each->next = NULL;
        workspaces_free(each, true);
    }
    return spare;
}

static workspace *add(workspace **list, const plan *plan, error *error) {
    workspace *added = calloc(1, sizeof *added);
    if (!(added ? device_memory_create(plan->workspace_bytes, NULL, plan->zeroed_bytes,
                                       &added->memory, error)
                : fail_memory(error))) {
        free(added);
        return NULL;
    }
    added->in_use = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    added->holders = 1;
    added->next = *list;
    return *list = added;
}

/* The graph passes its hold on to its copies and its instances, and the last of them lets go. */
static bool lend_to_graph(workspace *lent, CUgraph graph, error *error) {
    CUuserObject hold;
    if (!CU(error, cuUserObjectCreate, &hold, lent, let_go, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC))
        return false;
    lent->holders++;
    if (CU(error, cuGraphRetainUserObject, graph, hold, 1, CU_GRAPH_USER_OBJECT_MOVE)) return true;
    driver.cuUserObjectRelease(hold, 1);
    return false;
}

/* Asking a capturing stream for its id would end the capture, so its handle stands in. */
workspace *workspace_for(workspace **list, const plan *plan, CUstream stream, error *error) {
    CUstreamCaptureStatus status;
    cuuint64_t capture = 0;
    CUgraph graph = NULL;
    unsigned long long id = (uintptr_t)stream;
    if (!CU(error, stream_capture_info, stream, &status, &capture, &graph, NULL, NULL)) return NULL;
    const bool capturing = status != CU_STREAM_CAPTURE_STATUS_NONE;
    if (!capturing && !CU(error, cuStreamGetId, stream, &id)) return NULL;
    capture = capturing ? capture + 1 : 0;

    workspace *spare = sweep(list);
    for (workspace *each = *list; each; each = each->next)
        if (each->stream == id && each->capture == capture && each != spare) return each;
    workspace *taken = capturing && spare ? spare : add(list, plan, error);
    if (!taken) return NULL;
    taken->stream = id;
    taken->capture = capture;
    return !capturing || lend_to_graph(taken, graph, error) ? taken : NULL;
}
