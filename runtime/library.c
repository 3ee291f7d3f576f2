#include "runtime/library.h"

#include "runtime/base/driver.h"
#include "runtime/winners/lookup.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern const char embedded_runtime_scale_ptx[];

/* A winner's code, which all the requests that it serves share. */
typedef struct loaded {
    int64_t id;
    char fingerprint[WORD_SIZE]; /* an id that was never committed is used again */
    code *code;
    struct loaded *next;
} loaded;

/* There are two locks so that a query holds up no call whose answer is known. */
struct tune_db {
    unsigned options;
    pthread_mutex_t querying; /* guards the next three */
    database database;
    loaded *winners;
    code *scaler;
    pthread_mutex_t remembering;
    answers answers;
    struct tune_db *next_recording;
};

const char *tune_version(void) { return TUNE_VERSION; }
const char *tune_message(void) { return error_of_thread()->message; }

/* ---- Opening and closing ---- */

static pthread_mutex_t recording_lock = PTHREAD_MUTEX_INITIALIZER;
static tune_db *recording;

/* Many programs never close their database. A forked child may find a lock held, and must not wait.
 */
__attribute__((destructor)) static void flush_records(void) {
    if (pthread_mutex_trylock(&recording_lock) != 0) return;
    for (tune_db *db = recording; db; db = db->next_recording) {
        if (pthread_mutex_trylock(&db->remembering) != 0) continue;
        answers_flush(&db->answers);
        pthread_mutex_unlock(&db->remembering);
    }
    pthread_mutex_unlock(&recording_lock);
}

static bool open_db(tune_db *db, const char *path, error *error) {
    const char *strict = getenv("TUNE_STRICT");
    if (strict && *strict && strcmp(strict, "0") != 0) db->options |= TUNE_STRICT;
    const char *objective = getenv("TUNE_OBJECTIVE");
    if (objective && strcmp(objective, "energy") == 0) db->options |= TUNE_PREFER_ENERGY;
    if (!database_open_to_read(&db->database, path, error)) return false;
    if (db->options & TUNE_STRICT && !db->database.has_schema)
        return fail(error, TUNE_BAD_DATABASE, "%s is missing or empty, and TUNE_STRICT is set",
                    db->database.path);
    if (!record_open(&db->answers.record, error)) return false;
    if (db->answers.record.file < 0) return true;
    pthread_mutex_lock(&recording_lock);
    db->next_recording = recording;
    recording = db;
    pthread_mutex_unlock(&recording_lock);
    return true;
}

tune_status tune_open_with(const char *path, unsigned options, tune_db **opened) {
    error *error = error_of_thread();
    if (!opened) return status_of(refuse(error, "tune_open was given NULL"));
    *opened = NULL;
    if (options & ~(unsigned)(TUNE_STRICT | TUNE_YIELD_TO_VENDOR | TUNE_PREFER_ENERGY))
        return status_of(refuse(error, "this release does not know the options %#x", options));
    tune_db *db = calloc(1, sizeof *db);
    if (!db) return status_of(fail_memory(error));
    db->options = options;
    db->querying = db->remembering = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    db->answers.record.file = -1;
    if (open_db(db, path, error)) *opened = db;
    if (!*opened) tune_close(db);
    return status_of(*opened);
}

tune_status tune_open(const char *path, tune_db **opened) {
    return tune_open_with(path, 0, opened);
}

static void stop_recording(tune_db *db) {
    pthread_mutex_lock(&recording_lock);
    tune_db **link = &recording;
    while (*link != db) link = &(*link)->next_recording;
    *link = db->next_recording;
    pthread_mutex_unlock(&recording_lock);
    answers_flush(&db->answers);
    close(db->answers.record.file);
}

void tune_close(tune_db *db) {
    if (!db) return;
    if (db->answers.record.file >= 0) stop_recording(db);
    answers_free(&db->answers);
    for (loaded *next, *each = db->winners; each; each = next) {
        next = each->next;
        code_free(each->code);
        free(each);
    }
    code_free(db->scaler);
    database_close(&db->database);
    free(db);
}

/* ---- Querying ---- */

/* A driver runs what any compiler of its own major version made. */
static bool driver_can_run(const winner_row *winner, error *error) {
    static const char key[] = "\"nvrtc\":\"";
    const char *found = strstr(winner->versions, key);
    const long compiler = found ? strtol(found + strlen(key), NULL, 10) : 0;
    int version;
    return CU(error, cuDriverGetVersion, &version) &&
           (compiler <= version / 1000 ||
            fail(error, TUNE_DRIVER_TOO_OLD,
                 "the winner for %s was compiled by CUDA %ld, but the driver is for CUDA %d.%d; "
                 "update the "
                 "driver, or tune again with its toolkit",
                 winner->key, compiler, version / 1000, version % 1000 / 10));
}

static code *load_winner(database *file, const match *match, error *error) {
    error_set(error, TUNE_BAD_PLAN, "%s: the winner has no code", file->path);
    auto_cursor found =
        winners_select(file, (winner_filter){.id = match->winner, .with_code = true}, error);
    winner_row winner;
    if (!winners_next(&found, &winner) || !winner.cubin ||
        strncmp(winner.fingerprint, match->fingerprint, WORD_SIZE - 1) != 0)
        return NULL;
    if (!winner_is_whole(&winner, error) || !driver_can_run(&winner, error)) return NULL;
    return code_create(winner.plan, winner.cubin, winner.cubin_bytes, winner.config, error);
}

static code *winner_code(tune_db *db, database *file, const match *match, error *error) {
    for (const loaded *each = db->winners; each; each = each->next)
        if (each->id == match->winner && strcmp(each->fingerprint, match->fingerprint) == 0)
            return each->code;
    loaded *added = malloc(sizeof *added);
    code *code = added || fail_memory(error) ? load_winner(file, match, error) : NULL;
    if (!added || !code) {
        free(added);
        return NULL;
    }
    *added = (loaded){.id = match->winner, .code = code, .next = db->winners};
    copy_text(added->fingerprint, WORD_SIZE, match->fingerprint);
    db->winners = added;
    return code;
}

static bool is_worth_launching(const tune_db *db, const tune_info *info, error *error) {
    return !(db->options & TUNE_YIELD_TO_VENDOR) || !info->vendor_faster ||
           fail(error, TUNE_VENDOR_FASTER, "NVIDIA's library was faster for %s", info->problem);
}

typedef struct query {
    tune_db *db;
    const problem *wanted;
    gpu_model gpu;
    match match;
    code *code;
} query;

/* A winner for energy may well be slower than the vendor's kernel. */
static bool find_match(database *file, query *query, error *error) {
    problem frugal = *query->wanted;
    frugal.for_energy = true;
    if (query->wanted->for_energy || query->db->options & TUNE_PREFER_ENERGY) {
        if (lookup(file, &query->gpu, &frugal, &query->match, error)) return true;
        if (query->wanted->for_energy || error->status != TUNE_MISS) return false;
    }
    return lookup(file, &query->gpu, query->wanted, &query->match, error) &&
           is_worth_launching(query->db, &query->match.info, error);
}

static bool find_code(database *file, void *context, error *error) {
    query *query = context;
    if (!find_match(file, query, error)) return false;
    query->code = winner_code(query->db, file, &query->match, error);
    return query->code;
}

bool library_read(tune_db *db, database_reader *read, void *context, bool *settled, error *error) {
    pthread_mutex_lock(&db->querying);
    const bool ok = database_read(&db->database, read, context, settled, error);
    pthread_mutex_unlock(&db->querying);
    return ok;
}

const record *library_record(const tune_db *db) { return &db->answers.record; }

answer *library_answer(tune_db *db, const question *question, const problem *wanted,
                       const problem *recorded, error *error) {
    query query = {.db = db, .wanted = wanted};
    bool settled;
    if (!gpu_model_of(question->device, &query.gpu, error)) return NULL;
    code *code = library_read(db, find_code, &query, &settled, error) ? query.code : NULL;
    if (!code && error->status != TUNE_MISS && error->status != TUNE_VENDOR_FASTER) return NULL;

    const record *record = &db->answers.record;
    const bool is_recorded =
        record->of_all || (record->file >= 0 && !code && error->status == TUNE_MISS);
    answer *made = answer_create(question);
    if (made && is_recorded) made->line = strdup(problem_text(recorded, PROBLEM_FULL).text);
    if (made && code) {
        kernel_init(&made->kernel, code, wanted);
        copy_text(made->fingerprint, WORD_SIZE, query.match.fingerprint);
    } else if (made) {
        made->message = strdup(error->message);
        made->status = error->status;
        made->unsettled = !settled;
    }
    if (made && (made->line || !is_recorded) && (code || made->message)) return made;
    answer_free(made);
    error_set(error, TUNE_OUT_OF_MEMORY, "out of host memory");
    return NULL;
}

/* ---- Remembering ---- */

answer *library_recall(tune_db *db, const question *question) {
    pthread_mutex_lock(&db->remembering);
    answer *found = answers_find(&db->answers, question);
    if (!found) library_unlock(db);
    return found;
}

answer *library_remember(tune_db *db, answer *made) {
    pthread_mutex_lock(&db->remembering);
    answer *earlier = answers_find(&db->answers, &made->question);
    if (earlier) {
        answer_free(made);
        return earlier;
    }
    if (!made->unsettled) answers_add(&db->answers, made);
    return made;
}

bool library_accept(tune_db *db, answer *answer, error *error) {
    answers_count_use(&db->answers, answer);
    if (answer->status == TUNE_OK) return true;
    const bool missed = answer->status == TUNE_MISS;
    error->status = missed && db->options & TUNE_STRICT ? TUNE_STRICT_MISS : answer->status;
    if (answer->message) copy_text(error->message, sizeof error->message, answer->message);
    if (answer->unsettled) answer_free(answer);
    library_unlock(db);
    return false;
}

void library_flush(tune_db *db) {
    pthread_mutex_lock(&db->remembering);
    answers_flush(&db->answers);
    library_unlock(db);
}

void library_unlock(tune_db *db) { pthread_mutex_unlock(&db->remembering); }

static bool find(tune_db *db, const char *text, tune_kernel **kernel, error *error) {
    question question = {NULL, 0, text, strlen(text)};
    if (!current_device(&question.device, error)) return false;
    answer *found = library_recall(db, &question);
    if (!found) {
        problem wanted;
        if (!problem_parse(&wanted, text, error)) return false;
        answer *made = library_answer(db, &question, &wanted, &wanted, error);
        if (!made) return false;
        found = library_remember(db, made);
    }
    if (!library_accept(db, found, error)) return false;
    found->lasting = true;
    *kernel = &found->kernel;
    library_unlock(db);
    return true;
}

tune_status tune_find(tune_db *db, const char *problem, tune_kernel **kernel) {
    error *error = error_of_thread();
    if (kernel) *kernel = NULL;
    if (!db || !problem || !kernel) return status_of(refuse(error, "tune_find was given NULL"));
    return status_of(find(db, problem, kernel, error));
}

bool library_scaler(tune_db *db, const char *plan, tune_kernel *kernel, error *error) {
    pthread_mutex_lock(&db->querying);
    if (!db->scaler)
        db->scaler = code_create(plan, embedded_runtime_scale_ptx,
                                 strlen(embedded_runtime_scale_ptx) + 1, "", error);
    kernel_init(kernel, db->scaler, NULL);
    pthread_mutex_unlock(&db->querying);
    return kernel->code;
}

/* ---- Looking up ---- */

static bool gpu_to_look_up(const char *name, gpu_model *gpu, error *error) {
    int device = 0;
    if (name)
        return copy_text(gpu->name, sizeof gpu->name, name) ||
               refuse(error, "no GPU has so long a name");
    return (current_device(&device, error) || error->status == TUNE_NO_CONTEXT) &&
           gpu_model_of(device, gpu, error);
}

static bool find_advice(database *file, void *context, error *error) {
    query *query = context;
    auto_advisor advisor = {.db = file};
    return (query->gpu.capability || gpus_complete(file, &query->gpu, error)) &&
           advisor_lookup(&advisor, &query->gpu, query->wanted, &query->match, error);
}

tune_status tune_lookup(tune_db *db, const char *gpu_name, const char *text, tune_info *info) {
    error *error = error_of_thread();
    if (!db || !text || !info) return status_of(refuse(error, "tune_lookup was given NULL"));
    if (info->size < sizeof *info)
        return status_of(refuse(error, "set info->size to sizeof(tune_info) first"));
    problem wanted;
    query query = {.db = db, .wanted = &wanted};
    bool settled;
    const bool ok = problem_parse(&wanted, text, error) &&
                    gpu_to_look_up(gpu_name, &query.gpu, error) &&
                    library_read(db, find_advice, &query, &settled, error);
    if (ok) {
        query.match.info.size = info->size;
        *info = query.match.info;
    }
    return status_of(ok);
}
