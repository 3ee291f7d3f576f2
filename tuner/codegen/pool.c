#include "tuner/codegen/pool.h"

#include "tuner/base/process.h"
#include "tuner/codegen/cache.h"
#include "tuner/codegen/compiler.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>

typedef struct slot {
    helper helper;
    candidate *candidate; /* NULL while idle */
    double started;
} slot;

struct pool {
    int size;
    double limit_s;
    slot *slots;
    struct pollfd *watched; /* one for each slot, and one more */
    LIST(candidate *) queue;
    LIST(helper) dying; /* killed, and not yet waited for */
};

pool *pool_create(int size, double limit_s) {
    pool *pool = allocate(1, sizeof *pool);
    pool->size = size;
    pool->limit_s = limit_s;
    pool->slots = allocate((size_t)size, sizeof *pool->slots);
    pool->watched = allocate((size_t)size + 1, sizeof *pool->watched);
    return pool;
}

/* A large process takes milliseconds to end. The wait comes later, so that many end at once. */
static void abandon(pool *pool, slot *slot) {
    helper_kill(&slot->helper);
    if (slot->helper.pid) LIST_ADD(pool->dying, slot->helper);
    *slot = (struct slot){0};
}

static void bury(pool *pool) {
    while (pool->dying.count > 0) helper_wait(&pool->dying.items[--pool->dying.count]);
}

void pool_free(pool *pool) {
    if (!pool) return;
    for (int i = 0; i < pool->size; i++) abandon(pool, &pool->slots[i]);
    bury(pool);
    free(pool->dying.items);
    free(pool->queue.items);
    free(pool->watched);
    free(pool->slots);
    free(pool);
}

void pool_submit(pool *pool, candidate *candidate) {
    candidate->state = BUILDING;
    LIST_ADD(pool->queue, candidate);
}

static void dequeue(pool *pool, int position) {
    pool->queue.count--;
    for (int i = position; i < pool->queue.count; i++)
        pool->queue.items[i] = pool->queue.items[i + 1];
}

void pool_cancel(pool *pool, candidate *candidate) {
    if (!candidate || candidate->state != BUILDING) return;
    candidate->state = UNBUILT;
    for (int i = 0; i < pool->queue.count; i++)
        if (pool->queue.items[i] == candidate) dequeue(pool, i);
    for (int i = 0; i < pool->size; i++)
        if (pool->slots[i].candidate == candidate) abandon(pool, &pool->slots[i]);
}

bool pool_has_room(const pool *pool) {
    int taken = pool->queue.count;
    for (int i = 0; i < pool->size; i++) taken += pool->slots[i].candidate != NULL;
    return taken < pool->size;
}

/* If the helper has died, sending fails, and polling then finds its socket closed. */
static bool start_next(pool *pool, slot *slot, error *error) {
    if (!slot->helper.pid && !helper_start(&slot->helper, "compiler", error)) return false;
    slot->candidate = pool->queue.items[0];
    slot->started = clock_now();
    dequeue(pool, 0);
    auto_message request = candidate_request(slot->candidate);
    message_send(slot->helper.socket, &request);
    return true;
}

static void give_up(pool *pool, slot *slot, bool timed_out) {
    auto_free char *reason = timed_out
                                 ? formatted("the compiler was stopped after %g s", pool->limit_s)
                                 : duplicate_text("the compiler crashed or ran out of memory");
    candidate_reject(slot->candidate, reason);
    slot->candidate->timed_out = timed_out;
    slot->candidate->compile_s = clock_now() - slot->started;
    abandon(pool, slot);
}

static bool take_reply(pool *pool, slot *slot, error *error) {
    message reply;
    if (!message_receive(slot->helper.socket, &reply)) {
        give_up(pool, slot, false);
        return true;
    }
    const bool ok = message_ok(&reply, error);
    if (ok) {
        candidate_accept(slot->candidate, &reply);
        slot->candidate = NULL;
    }
    message_free(&reply);
    return ok;
}

bool pool_poll(pool *pool, double seconds, int other, bool *other_ready, error *error) {
    bury(pool);
    for (int i = 0; i < pool->size; i++) {
        slot *slot = &pool->slots[i];
        if (!slot->candidate && pool->queue.count > 0 && !start_next(pool, slot, error))
            return false;
        pool->watched[i] = (struct pollfd){slot->candidate ? slot->helper.socket : -1, POLLIN, 0};
    }
    pool->watched[pool->size] = (struct pollfd){other, POLLIN, 0};
    if (poll(pool->watched, (nfds_t)pool->size + 1, (int)(1000 * seconds)) < 0 && errno != EINTR)
        return fail(error, TUNE_SYSTEM_ERROR, "poll: %s", strerror(errno));
    *other_ready = pool->watched[pool->size].revents != 0;
    for (int i = 0; i < pool->size; i++) {
        slot *slot = &pool->slots[i];
        if (!slot->candidate) continue;
        if (pool->watched[i].revents) {
            if (!take_reply(pool, slot, error)) return false;
        } else if (clock_now() - slot->started > pool->limit_s) {
            give_up(pool, slot, true);
        }
    }
    return true;
}

bool pool_build(pool *pool, candidate *candidate, error *error) {
    bool unused;
    pool_submit(pool, candidate);
    while (candidate->state == BUILDING)
        if (!pool_poll(pool, 0.1, -1, &unused, error)) return false;
    return candidate->state == BUILT || refuse(error, "%s", candidate->log);
}

int pool_serve(void) {
    /* The worker must never wait for a core. If this is refused, it only waits a little. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
    /* NVRTC frees and takes hundreds of megabytes for each kernel; faulting them in again is slow.
     */
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TOP_PAD, 16 << 20);
    for (message request; message_receive(HELPER_SOCKET, &request); message_free(&request)) {
        error error;
        const double started = clock_now();
        const char *version = compiler_version(&error);
        auto_message reply =
            version ? cache_answer(&request, version, compiler_run) : message_create();
        if (!version) message_put_error(&reply, &error);
        put_real(reply.body, "seconds", clock_now() - started);
        message_send(HELPER_SOCKET, &reply);
    }
    return 0;
}
