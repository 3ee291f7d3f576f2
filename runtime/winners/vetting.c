#include "runtime/winners/vetting.h"

#include "runtime/plan/executor.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COPIES = 32 };

typedef struct copy {
    uint64_t address, stamp;
    size_t count;
    float *values;
} copy;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static copy copies[MOST_COPIES]; /* the one used last comes first */

static bool is_same(const copy *a, const copy *b) {
    return a->address == b->address && a->stamp == b->stamp && a->count == b->count;
}

/* The place of this buffer's copy, or else of the one to replace. */
static size_t place_of(const copy *wanted) {
    size_t place = 0;
    while (place < MOST_COPIES - 1 && !is_same(&copies[place], wanted)) place++;
    return place;
}

static void put_first(size_t place, copy first) {
    memmove(copies + 1, copies, place * sizeof *copies);
    copies[0] = first;
}

static bool copy_passes(const stock_buffer *stock, const copy *wanted, error *error) {
    pthread_mutex_lock(&lock);
    const size_t place = place_of(wanted);
    const copy found = copies[place];
    const bool passes =
        is_same(&found, wanted) && stock->vet(stock->sizes, found.count, found.values, error);
    if (passes) put_first(place, found);
    pthread_mutex_unlock(&lock);
    return passes;
}

static void keep(copy made) {
    pthread_mutex_lock(&lock);
    const size_t place = place_of(&made);
    free(copies[place].values);
    put_first(place, made);
    pthread_mutex_unlock(&lock);
}

/* A copy that fails may be stale, so only a fresh one can refuse a launch. */
bool vet_buffer(const stock_buffer *given, int64_t varying, uint64_t address, uint64_t stamp,
                tune_stream stream, error *error) {
    stock_buffer stock = *given;
    stock.sizes[0] = varying;
    copy made = {address && stamp ? 1 : address, address ? stamp : (uint64_t)stock.kind,
                 stock.count, NULL};
    struct error stale;
    if (copy_passes(&stock, &made, &stale)) return true;

    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (address && !CU(error, stream_capture_info, stream, &capture, NULL, NULL, NULL, NULL))
        return false;
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return true;
    made.values = malloc(made.count * sizeof(float));
    if (!made.values) return fail_memory(error);
    if (!address) stock.make(stock.kind, made.count, made.values);
    const bool passes =
        (!address ||
         device_memory_read(address, made.values, made.count * sizeof(float), stream, error)) &&
        stock.vet(stock.sizes, made.count, made.values, error);
    if (passes) {
        keep(made);
    } else {
        free(made.values);
    }
    return passes;
}
