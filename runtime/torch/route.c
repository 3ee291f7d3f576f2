/* A call's route is worked out the first time that its words are seen. The database remembers it
 * with its other answers. */
#include "db/verdicts.h"
#include "runtime/base/driver.h"
#include "runtime/library.h"
#include "runtime/torch/description.h"
#include "runtime/winners/lookup.h"
#include "runtime/winners/sieve.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 64 };

/* For the package's own operators, the library keeps a workspace up to this size. That spares each
 * launch an allocation and a memset. */
enum { LARGEST_KEPT_WORKSPACE = 4 << 20 };

struct tune_router {
    tune_db *db;
    char pytorch[WORD_SIZE];
    _Atomic uint64_t counts[TUNE_OUTCOMES];
    _Atomic(CUcontext) contexts[MOST_DEVICES];
    pthread_mutex_t lock; /* guards the rest */
    bool has_sieve, has_told_untimed;
    sieve sieve;
    error failure; /* the first */
};

/* What a launch needs besides the values. */
typedef struct launch {
    tune_kernel kernel;
    int device;
    size_t count;
    int8_t inputs[MOST_TRANSLATED], sources[MOST_TRANSLATED];
} launch;

_Static_assert(sizeof(launch) <= sizeof(((tune_route *)0)->internal), "a route holds its launch");

/* An answer's `extra`, if a winner serves. */
typedef struct way {
    tune_route route;
    uint64_t extents[TUNE_MOST_OPERANDS]; /* bytes from each tensor's first element past its last */
} way;

static bool is_hooked(int64_t number) {
    const char *name = tune_route_operator((size_t)number);
    return name && *name == 'a';
}

tune_status tune_router_open(tune_db *db, const char *pytorch, tune_router **opened) {
    error *error = error_of_thread();
    for (const char *letter = pytorch; *letter; letter++)
        if (*letter < ' ' || *letter > '~' || *letter == '"' || *letter == '\\')
            return status_of(refuse(error, "\"%s\" is not a version of PyTorch", pytorch));
    tune_router *router = *opened = calloc(1, sizeof *router);
    if (!router) return status_of(fail_memory(error));
    router->db = db;
    router->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    copy_text(router->pytorch, sizeof router->pytorch, pytorch);
    return TUNE_OK;
}

void tune_router_tally(tune_router *router, uint64_t counts[TUNE_OUTCOMES]) {
    library_flush(router->db);
    for (int i = 0; i < TUNE_OUTCOMES; i++) counts[i] = router->counts[i];
}

/* ---- Learning ---- */

/* An answer's status stands for its outcome, unless it has a kernel. */
static const tune_status statuses[TUNE_OUTCOMES] = {[TUNE_OUTCOME_MISS] = TUNE_MISS,
                                                    [TUNE_OUTCOME_VENDOR] = TUNE_VENDOR_FASTER,
                                                    [TUNE_OUTCOME_UNSUPPORTED] = TUNE_BAD_ARGUMENT,
                                                    [TUNE_OUTCOME_UNTIMED] = TUNE_BAD_PLAN};

static tune_outcome outcome_of(const answer *answer) {
    int outcome = 0;
    while (statuses[outcome] != answer->status) outcome++;
    return (tune_outcome)outcome;
}

static answer *bare_answer(const question *question, tune_outcome outcome, error *error) {
    answer *made = answer_create(question);
    if (made) made->status = statuses[outcome];
    return made || fail_memory(error) ? made : NULL;
}

static bool may_have_winner(tune_router *router, const problem *wanted) {
    bool settled;
    error unreadable; /* the query that follows meets it too */
    pthread_mutex_lock(&router->lock);
    if (!router->has_sieve)
        router->has_sieve =
            library_read(router->db, sieve_read, &router->sieve, &settled, &unreadable);
    const bool may = !router->has_sieve || sieve_passes(&router->sieve, wanted);
    pthread_mutex_unlock(&router->lock);
    return may;
}

typedef struct hearing {
    verdict_row asked;
    ruling ruling;
} hearing;

static bool hear(database *db, void *context, error *error) {
    hearing *hearing = context;
    return verdicts_rule(db, &hearing->asked, &hearing->ruling, error);
}

/* Leaves a hook's answer its kernel only if that was faster than PyTorch's. */
static bool apply_verdict(tune_router *router, const translation *t, answer *made, error *error) {
    static const tune_outcome outcomes[] = {[NOT_TIMED] = TUNE_OUTCOME_UNTIMED,
                                            [SLOWER] = TUNE_OUTCOME_VENDOR,
                                            [FASTER] = TUNE_OUTCOME_TUNED};
    const description described = describe(t);
    gpu_model gpu;
    hearing hearing = {{.fingerprint = made->fingerprint,
                        .gpu = gpu.name,
                        .pytorch = router->pytorch,
                        .form = described.form,
                        .problem = described.key.text,
                        .volume = described.volume},
                       t->flags & TUNE_FLAG_ALWAYS ? FASTER : SLOWER};
    bool settled;
    if (!(t->flags & (TUNE_FLAG_ALWAYS | TUNE_FLAG_NEVER)) &&
        (!gpu_model_of(t->device, &gpu, error) ||
         !library_read(router->db, hear, &hearing, &settled, error)))
        return false;
    made->status = statuses[outcomes[hearing.ruling]];
    return true;
}

static uint64_t extent_of(const operand *x) {
    int64_t last = 0;
    if (x->kind != TUNE_OPERAND_TENSOR) return 0;
    for (int i = 0; i < x->rank; i++) last += (x->shape[i] - 1) * x->strides[i];
    return (uint64_t)(last + 1) * type_bytes(x->dtype);
}

static bool add_way(const translation *t, bool hooked, answer *made, error *error) {
    const call call = translation_call(t);
    launch launch = {.kernel = made->kernel, .device = t->device, .count = t->count};
    way *way = made->extra = malloc(sizeof *way);
    if (!way) return fail_memory(error);
    if (!call_match_arguments(&call, made, error)) return false;
    memcpy(launch.inputs, made->inputs, sizeof launch.inputs);
    memcpy(launch.sources, t->sources, sizeof launch.sources);
    way->route = t->route;
    memcpy(way->route.internal, &launch, sizeof launch);
    const size_t bytes = tune_workspace_size(&made->kernel);
    way->route.workspace_bytes = hooked || bytes > LARGEST_KEPT_WORKSPACE ? bytes : 0;
    for (int i = 0; i < TUNE_MOST_OPERANDS; i++)
        way->extents[i] = t->route.copies >> i & 1 ? 0 : extent_of(&t->operands[i]);
    return true;
}

static answer *find_winner(tune_router *router, const translation *t, const question *question,
                           bool hooked, error *error) {
    if (t->refusal) return bare_answer(question, TUNE_OUTCOME_UNSUPPORTED, error);
    if (hooked && !may_have_winner(router, &t->problem))
        return bare_answer(question, TUNE_OUTCOME_MISS, error);
    const call call = translation_call(t);
    const problem recorded = call_simplified(&call, t->problem);
    answer *made = library_answer(router->db, question, &t->problem, &recorded, error);
    if (!made || made->status != TUNE_OK) return made;
    if ((!hooked || apply_verdict(router, t, made, error)) &&
        (made->status != TUNE_OK || add_way(t, hooked, made, error)))
        return made;
    answer_free(made);
    return NULL;
}

/* A record of all calls gets a hook's description too. A line that finds no memory is lost. */
static void write_line(const tune_router *router, const translation *t, answer *made) {
    const record *record = library_record(router->db);
    if (!record->of_all && (record->file < 0 || made->status != TUNE_MISS)) return;
    const call call = translation_call(t);
    const problem recorded = t->refusal ? t->problem : call_simplified(&call, t->problem);
    char *json = describe_in_json(t, router->pytorch, "", made->question.bytes,
                                  made->question.length / sizeof(int64_t));
    free(made->line);
    if (!json || asprintf(&made->line, "%s%s%s",
                          t->refusal ? "" : problem_text(&recorded, PROBLEM_FULL).text,
                          record->of_all ? "\t" : "", record->of_all ? json : "") < 0)
        made->line = NULL;
    free(json);
}

static const char *notice_of_failure(tune_router *router, const error *failure) {
    pthread_mutex_lock(&router->lock);
    const bool is_first = router->failure.status == TUNE_OK;
    if (is_first) {
        router->failure = *failure;
        error_append(&router->failure, "; PyTorch's own kernels run");
    }
    pthread_mutex_unlock(&router->lock);
    return is_first ? router->failure.message : NULL;
}

static const char *notice_of_untimed(tune_router *router) {
    pthread_mutex_lock(&router->lock);
    const bool tells = !router->has_told_untimed && !library_record(router->db)->of_all;
    router->has_told_untimed = true;
    pthread_mutex_unlock(&router->lock);
    return tells ? "some winners have not been timed beside this PyTorch, and are not used; "
                   "`tune run -- COMMAND` times them"
                 : NULL;
}

/* Like library_remember, returns with the answers locked, unless it returns NULL. */
static answer *learn(tune_router *router, const question *question, const char **notice,
                     error *error) {
    const int64_t *words = question->bytes;
    const bool hooked = is_hooked(words[0]);
    translation t;
    if (!translate(words, question->length / sizeof *words, &t, error)) return NULL;
    answer *made = find_winner(router, &t, question, hooked, error);
    if (!made && hooked) {
        *notice = notice_of_failure(router, error);
        made = bare_answer(question, TUNE_OUTCOME_MISS, error);
    }
    if (!made) return NULL;
    if (outcome_of(made) == TUNE_OUTCOME_UNTIMED) *notice = notice_of_untimed(router);
    if (hooked && !is_none_of_ours(words[0], outcome_of(made))) write_line(router, &t, made);
    return library_remember(router->db, made);
}

/* ---- Finding ---- */

static bool writes_over_an_input(const way *way, const uint64_t *values) {
    const int out = way->route.out;
    for (int i = 0; i < out; i++)
        if (way->extents[i] && values[i] < values[out] + way->extents[out] &&
            values[out] < values[i] + way->extents[i])
            return true;
    return false;
}

tune_status tune_route_find(tune_router *router, const int64_t *words, size_t count,
                            const uint64_t *values, tune_route *route) {
    error *error = error_of_thread();
    const question question = {router, (int)words[1], words, count * sizeof *words};
    const char *notice = NULL;
    answer *found = library_recall(router->db, &question);
    if (!found) found = learn(router, &question, &notice, error);
    tune_outcome outcome = found ? outcome_of(found) : TUNE_OUTCOME_MISS;
    const bool accepted = found && library_accept(router->db, found, error);
    if (accepted && writes_over_an_input(found->extra, values)) outcome = TUNE_OUTCOME_UNSUPPORTED;
    if (outcome == TUNE_OUTCOME_TUNED && accepted) *route = ((const way *)found->extra)->route;
    if (accepted) library_unlock(router->db);
    route->outcome = outcome;
    route->notice = notice;
    if (!is_none_of_ours(words[0], outcome)) router->counts[outcome]++;
    const bool failed = !found || (!accepted && error->status == TUNE_STRICT_MISS);
    return failed && !is_hooked(words[0]) ? error->status : TUNE_OK;
}

int tune_route_serves(tune_router *router, const int64_t *words, size_t count) {
    error *error = error_of_thread();
    const question question = {router, (int)words[1], words, count * sizeof *words};
    const char *notice = NULL;
    answer *found = library_recall(router->db, &question);
    if (!found) found = learn(router, &question, &notice, error);
    if (notice) fprintf(stderr, "tune: %s\n", notice);
    const tune_outcome outcome = found ? outcome_of(found) : TUNE_OUTCOME_MISS;
    if (outcome != TUNE_OUTCOME_TUNED) router->counts[outcome]++;
    if (found && (outcome == TUNE_OUTCOME_TUNED || library_accept(router->db, found, error)))
        library_unlock(router->db);
    return outcome == TUNE_OUTCOME_TUNED;
}

const char *tune_route_describe(tune_router *router, const int64_t *words, size_t count) {
    static _Thread_local char *text;
    error *error = error_of_thread();
    const question question = {router, (int)words[1], words, count * sizeof *words};
    translation t;
    answer *made =
        translate(words, count, &t, error) ? find_winner(router, &t, &question, true, error) : NULL;
    free(text);
    text = made ? describe_in_json(&t, router->pytorch, made->fingerprint, words, count) : NULL;
    if (made && !text) error_set(error, TUNE_OUT_OF_MEMORY, "out of host memory");
    answer_free(made);
    return text;
}

/* ---- Launching ---- */

/* PyTorch's threads may have another GPU's context, or none. */
static bool push_context(tune_router *router, int device, error *error) {
    CUdevice handle;
    if (device >= MOST_DEVICES) return refuse(error, "only %d GPUs are served", MOST_DEVICES);
    CUcontext context = router->contexts[device];
    if (!context && (!CU(error, cuDeviceGet, &handle, device) ||
                     !CU(error, cuDevicePrimaryCtxRetain, &context, handle)))
        return false;
    router->contexts[device] = context;
    return CU(error, cuCtxPushCurrent, context);
}

tune_status tune_route_launch(tune_router *router, tune_route *route, const uint64_t *values,
                              void *result, void *workspace, tune_stream stream) {
    error *error = error_of_thread();
    launch launch;
    memcpy(&launch, route->internal, sizeof launch);
    launch.kernel.stamp = route->stamp;
    binding *binding = &launch.kernel.binding;
    for (size_t i = 0; i < launch.count; i++) {
        const int input = (int)launch.inputs[i], source = (int)launch.sources[i];
        if (input < 0 || source == FROM_WORDS) continue;
        binding->values[input] =
            (int64_t)(source == FROM_RESULT ? (uintptr_t)result : values[source]);
        binding->given |= 1ULL << input;
    }
    CUdevice current;
    CUcontext popped;
    const bool is_current =
        driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == launch.device;
    bool ok = is_current || push_context(router, launch.device, error);
    if (ok) {
        ok = kernel_launch(&launch.kernel, workspace, stream, error);
        ok = (is_current || CU(error, cuCtxPopCurrent, &popped)) && ok;
    }
    /* Values that fail their check are the program's error, which PyTorch's kernel then reports. */
    route->notice =
        ok || error->status == TUNE_BAD_ARGUMENT ? NULL : notice_of_failure(router, error);
    return status_of(ok);
}
