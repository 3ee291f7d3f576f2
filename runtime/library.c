#include "runtime/library.h"

#include "runtime/kernel.h"
#include "runtime/lookup.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 1024, MAX_REMEMBERED_MISSES = 4096 };

/* The answer to one request. */
typedef struct answer {
    kernel_maker *maker;
    int device;
    tune_kernel *kernel;
    char *miss; /* the message, if there is no kernel */
    struct answer *next;
    size_t bytes;
    unsigned char request[];
} answer;

/* A winner's code, which all the requests that it serves share. */
typedef struct loaded {
    int64_t id;
    tune_kernel *kernel;
    struct loaded *next;
} loaded;

struct tune_db {
    pthread_mutex_t lock; /* guards all the rest */
    database database;
    answer *answers[BUCKETS];
    int misses;
    loaded *winners;
};

const char *tune_version(void) { return TUNE_VERSION; }
const char *tune_message(void) { return error_of_thread()->message; }

static tune_status status_of(bool ok) { return ok ? TUNE_OK : error_of_thread()->status; }

tune_status tune_open(const char *path, tune_db **opened) {
    error *error = error_of_thread();
    if (!opened) return status_of(refuse(error, "tune_open was given NULL"));
    tune_db *db = *opened = calloc(1, sizeof *db);
    if (!db) return status_of(fail_memory(error));
    db->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (database_ok(&db->database, database_open(&db->database, path), error)) return TUNE_OK;
    tune_close(db);
    *opened = NULL;
    return error->status;
}

void tune_close(tune_db *db) {
    if (!db) return;
    for (int i = 0; i < BUCKETS; i++) {
        for (answer *next, *each = db->answers[i]; each; each = next) {
            next = each->next;
            kernel_free(each->kernel);
            free(each->miss);
            free(each);
        }
    }
    for (loaded *next, *each = db->winners; each; each = next) {
        next = each->next;
        kernel_free(each->kernel);
        free(each);
    }
    database_close(&db->database);
    free(db);
}

bool check_struct_size(size_t stated, size_t known, const char *name, error *error) {
    return stated == known ||
           refuse(error,
                  "args->size is not that of a %s that this library knows; start from its defaults",
                  name);
}

/* ---- Remembering ---- */

static answer **bucket_of(tune_db *db, const unsigned char *request, size_t bytes) {
    uint64_t hash = 0;
    for (size_t i = 0; i < bytes; i++) hash = 31 * hash + request[i];
    return &db->answers[(hash * 0x9e3779b97f4a7c15ULL >> 32) % BUCKETS];
}

static tune_kernel *find_or_make(tune_db *db, kernel_maker *make, int device, const void *request,
                                 size_t bytes, error *error) {
    answer **bucket = bucket_of(db, request, bytes);
    for (const answer *each = *bucket; each; each = each->next) {
        if (each->maker != make || each->device != device || each->bytes != bytes ||
            memcmp(each->request, request, bytes) != 0)
            continue;
        if (each->miss) error_set(error, TUNE_MISS, "%s", each->miss);
        return each->kernel;
    }
    answer *added = calloc(1, sizeof *added + bytes);
    if (!added) {
        error_set(error, TUNE_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    added->kernel = make(db, device, request, error);
    if (!added->kernel && error->status == TUNE_MISS && db->misses < MAX_REMEMBERED_MISSES)
        added->miss = strdup(error->message);
    if (!added->kernel && !added->miss) {
        free(added);
        return NULL;
    }
    db->misses += !added->kernel;
    added->maker = make;
    added->device = device;
    added->bytes = bytes;
    memcpy(added->request, request, bytes);
    added->next = *bucket;
    *bucket = added;
    return added->kernel;
}

tune_kernel *library_kernel(tune_db *db, kernel_maker *make, const void *request, size_t bytes,
                            error *error) {
    int device;
    if (!current_device(&device, error)) return NULL;
    pthread_mutex_lock(&db->lock);
    tune_kernel *kernel = find_or_make(db, make, device, request, bytes, error);
    pthread_mutex_unlock(&db->lock);
    return kernel;
}

/* ---- Finding ---- */

typedef struct loading {
    tune_kernel *kernel;
    error *error;
} loading;

static bool load_winner(void *context, const winner_row *winner) {
    loading *loading = context;
    if (winner->cubin)
        loading->kernel = kernel_create(winner->plan, winner->cubin, winner->cubin_bytes,
                                        winner->config, loading->error);
    return false;
}

static const tune_kernel *winner_kernel(tune_db *db, int64_t id, error *error) {
    for (const loaded *each = db->winners; each; each = each->next)
        if (each->id == id) return each->kernel;
    const winner_filter filter = {.id = id, .with_code = true};
    loading loading = {NULL, error};
    loaded *added = malloc(sizeof *added);
    error_set(error, TUNE_BAD_PLAN, "%s: the winner has no code", db->database.path);
    if (added || fail_memory(error))
        database_ok(&db->database, winners_visit(&db->database, &filter, load_winner, &loading),
                    error);
    if (!added || !loading.kernel) {
        free(added);
        return NULL;
    }
    *added = (loaded){id, loading.kernel, db->winners};
    db->winners = added;
    return added->kernel;
}

tune_kernel *library_make_stored(tune_db *db, int device, const void *text, error *error) {
    problem wanted;
    gpu_model gpu;
    match match;
    if (!problem_parse(&wanted, text, error) || !gpu_model_of(device, &gpu, error)) return NULL;
    /* One snapshot for both reads, in case a tuner replaces the winner between them. */
    database *file = &db->database;
    if (!database_ok(file, database_query(file, NULL, NULL, "BEGIN", ""), error)) return NULL;
    const tune_kernel *winner = lookup(file, &gpu, &wanted, false, &match, error)
                                    ? winner_kernel(db, match.winner, error)
                                    : NULL;
    if (!database_ok(file, database_query(file, NULL, NULL, "ROLLBACK", ""), error)) return NULL;
    return winner ? kernel_with_defaults(winner, &wanted, error) : NULL;
}

tune_status tune_find(tune_db *db, const char *problem, tune_kernel **kernel) {
    error *error = error_of_thread();
    if (kernel) *kernel = NULL;
    if (!db || !problem || !kernel) return status_of(refuse(error, "tune_find was given NULL"));
    *kernel = library_kernel(db, library_make_stored, problem, strlen(problem), error);
    return status_of(*kernel);
}

static bool gpu_to_look_up(tune_db *db, const char *name, gpu_model *gpu, error *error) {
    int device = 0;
    if (!name)
        return (current_device(&device, error) || error->status == TUNE_NO_CONTEXT) &&
               gpu_model_of(device, gpu, error);
    copy_text(gpu->name, sizeof gpu->name, name);
    return database_ok(&db->database, gpus_complete(&db->database, gpu), error);
}

tune_status tune_lookup(tune_db *db, const char *gpu_name, const char *text, tune_info *info) {
    error *error = error_of_thread();
    if (!db || !text || !info) return status_of(refuse(error, "tune_lookup was given NULL"));
    if (info->size < sizeof *info)
        return status_of(refuse(error, "set info->size to sizeof(tune_info) first"));
    problem wanted;
    gpu_model gpu = {0};
    match match;
    pthread_mutex_lock(&db->lock);
    const bool ok = problem_parse(&wanted, text, error) &&
                    gpu_to_look_up(db, gpu_name, &gpu, error) &&
                    lookup(&db->database, &gpu, &wanted, true, &match, error);
    pthread_mutex_unlock(&db->lock);
    if (ok) {
        match.info.size = info->size;
        *info = match.info;
    }
    return status_of(ok);
}
