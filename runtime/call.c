/* A call's arguments are reduced to a key, under which the database remembers the kernel and where
 * each argument goes in its plan. Only the first call with a key works out its problem. */
#include "runtime/call.h"

#include "runtime/library.h"
#include "runtime/tensor.h"

#include <string.h>

/* ---- The key ---- */

enum { KEY_SIZE = PROBLEM_TEXT_SIZE + MAX_INPUTS * (NAME_SIZE + 1 + sizeof(int64_t)) };

/* As much of a value as can select a kernel or make the problem invalid. */
static int64_t class_of(const tune_argument *argument) {
    if (argument->type == TUNE_INTEGER) return argument->integer;
    if (argument->type == TUNE_BUFFER)
        return argument->buffer ? alignment_of((uintptr_t)argument->buffer) : 0;
    return argument->real == 0 ? 0 : argument->real == 1 ? 1 : argument->real > 0 ? 2 : 3;
}

static size_t write_key(const call *call, int64_t key[KEY_SIZE / sizeof(int64_t)]) {
    for (size_t i = 0; i < call->count; i++) key[i] = class_of(&call->arguments[i]);
    char *end = (char *)(key + call->count);
    if (!call->operation) {
        end = stpcpy(end, call->text) + 1;
        for (size_t i = 0; i < call->count; i++) {
            end = stpcpy(end, call->arguments[i].name);
            *end++ = (char)call->arguments[i].type;
        }
    }
    return (size_t)(end - (char *)key);
}

/* ---- The problem ---- */

static bool is_empty(const call *call, const problem *problem) {
    bool empty = false;
    for (const tune_argument *each = call->arguments; each < call->arguments + call->count;
         each++) {
        const field *field = problem_field(problem, each->name);
        const field_spec *spec = field ? field_spec_of(problem, field) : NULL;
        if (!spec || each->type != TUNE_INTEGER || spec->role != FIELD_SIZE) continue;
        if (each->integer < 0) return false;
        empty = empty || (each->integer == 0 && spec->may_be_empty);
    }
    return empty;
}

static uintptr_t address_of(const call *call, const char *name) {
    for (const tune_argument *each = call->arguments; each < call->arguments + call->count; each++)
        if (each->type == TUNE_BUFFER && strcmp(each->name, name) == 0)
            return (uintptr_t)each->buffer;
    return 0;
}

static void turn_on_switches(const call *call, problem *problem) {
    for (const tensor_spec *spec = problem->operation->tensors; spec->name; spec++) {
        const field *when = spec->when ? problem_field(problem, spec->when) : NULL;
        if (when && !when->given && field_is_switch(field_spec_of(problem, when)))
            problem_put_integer(problem, spec->when, when->low || address_of(call, spec->name));
    }
}

static bool lower_alignments(const call *call, problem *problem, error *error) {
    tensor tensors[MAX_TENSORS];
    const int count = problem_tensors(problem, tensors);
    for (const tensor *t = tensors; t < tensors + count; t++) {
        const int alignment = alignment_of(address_of(call, t->spec.name));
        if ((size_t)alignment < type_bytes(t->type))
            return refuse(error, "%s is not aligned to its elements", t->spec.name);
        if (t->spec.aligned_by && alignment < problem_integer(problem, t->spec.aligned_by))
            problem_put_integer(problem, t->spec.aligned_by, alignment);
    }
    return true;
}

bool call_complete(const call *call, problem *problem, error *error) {
    for (const tune_argument *each = call->arguments; each < call->arguments + call->count; each++)
        if (each->type != TUNE_BUFFER && !problem_take(problem, each, error)) return false;
    if (!problem->operation) return problem_complete(problem, error);
    turn_on_switches(call, problem);
    return problem_complete(problem, error) && lower_alignments(call, problem, error);
}

/* Rows that are better aligned than their length allows stay padded. */
problem call_simplified(const call *call, problem plain) {
    if (!plain.operation) return plain;
    for (const tune_argument *each = call->arguments; each < call->arguments + call->count;
         each++) {
        const field *field = problem_field(&plain, each->name);
        if (each->type != TUNE_BUFFER && field->role == FIELD_ARGUMENT && field->type != FIELD_WORD)
            problem_reset(&plain, each->name);
    }
    tensor tensors[MAX_TENSORS];
    const int count = problem_tensors(&plain, tensors);
    for (const tensor *t = tensors; t < tensors + count; t++)
        if (t->spec.row_stride &&
            alignment_of((uint64_t)t->row_stride * type_bytes(t->type)) < t->alignment)
            problem_put_integer(&plain, t->spec.row_stride,
                                (t->columns + FULL_ALIGNMENT - 1) / FULL_ALIGNMENT *
                                    FULL_ALIGNMENT);
    return plain;
}

/* ---- The kernel ---- */

/* Integers are part of the key, so the kernel's defaults hold them already. */
bool call_match_arguments(const call *call, answer *answer, error *error) {
    const tune_kernel *kernel = &answer->kernel;
    for (size_t i = 0; answer->status == TUNE_OK && i < call->count; i++) {
        const tune_argument *argument = &call->arguments[i];
        const int input = plan_input_named(kernel_plan(kernel), argument->name);
        const bool is_stock = kernel->stock.name && kernel->stock.kind >= 0 &&
                              !strcmp(kernel->stock.name, argument->name);
        /* A typed call has all the operation's reals, whether or not the problem uses them. */
        const bool left_out = argument->type == TUNE_BUFFER
                                  ? !argument->buffer && (input < 0 || is_stock)
                                  : call->operation && input < 0;
        answer->inputs[i] = (int8_t)(left_out || argument->type == TUNE_INTEGER ? -1 : input);
        if (left_out || argument->type == TUNE_INTEGER) continue;
        if (!binding_add(&(binding){0}, kernel_plan(kernel), argument, 1, error)) return false;
    }
    return true;
}

/* Like library_remember, returns with the answers locked, unless it returns NULL. */
static answer *learn(tune_db *db, const call *call, problem *wanted, question *question,
                     error *error) {
    if (!call_complete(call, wanted, error) || !current_device(&question->device, error))
        return NULL;
    const problem recorded = call_simplified(call, *wanted);
    answer *made = library_answer(db, question, wanted, &recorded, error);
    if (made && call_match_arguments(call, made, error)) return library_remember(db, made);
    answer_free(made);
    return NULL;
}

static bool launch(tune_kernel *kernel, const tune_workspace *workspace, tune_stream stream,
                   error *error) {
    const size_t needed = tune_workspace_size(kernel);
    if (workspace->query) {
        *workspace->query = needed;
        return true;
    }
    if (workspace->memory && workspace->bytes < needed)
        return refuse(error, "the workspace has %zu bytes, and the kernel needs %zu",
                      workspace->bytes, needed);
    return kernel_launch(kernel, workspace->memory, stream, error);
}

static bool serve(tune_db *db, const call *call, const tune_workspace *workspace,
                  tune_stream stream, error *error) {
    int64_t key[KEY_SIZE / sizeof(int64_t)];
    question question = {call->operation ? (const void *)call->operation : db, 0, key,
                         write_key(call, key)};
    answer *found = current_device(&question.device, error) ? library_recall(db, &question) : NULL;
    if (!found) {
        problem wanted;
        if (!problem_read(&wanted, call->text, error)) return false;
        if (is_empty(call, &wanted)) {
            if (workspace->query) *workspace->query = 0;
            return true;
        }
        found = learn(db, call, &wanted, &question, error);
    }
    if (!found || !library_accept(db, found, error)) return false;
    tune_kernel kernel = found->kernel;
    for (size_t i = 0; i < call->count; i++)
        if (found->inputs[i] >= 0)
            binding_put(&kernel.binding, found->inputs[i], &call->arguments[i]);
    library_unlock(db);
    return launch(&kernel, workspace, stream, error);
}

static bool check_call(const tune_db *db, const call *call, error *error) {
    if (!db || !call->text || (!call->arguments && call->count))
        return refuse(error, "tune_call was given NULL");
    if (strnlen(call->text, PROBLEM_TEXT_SIZE) == PROBLEM_TEXT_SIZE || call->count > MAX_INPUTS)
        return refuse(error, "a call takes at most %d characters and %d arguments",
                      PROBLEM_TEXT_SIZE - 1, MAX_INPUTS);
    for (size_t i = 0; i < call->count; i++) {
        const tune_argument *argument = &call->arguments[i];
        if (!argument->name || strnlen(argument->name, NAME_SIZE) == NAME_SIZE ||
            argument->type < TUNE_BUFFER || argument->type > TUNE_REAL)
            return refuse(error, "argument %zu lacks a valid name or type", i);
    }
    return true;
}

tune_status tune_call(tune_db *db, const char *problem, const tune_argument *arguments,
                      size_t count, const tune_workspace *workspace, tune_stream stream) {
    static const tune_workspace left_to_the_library;
    error *error = error_of_thread();
    const call call = {problem, NULL, arguments, count};
    return status_of(check_call(db, &call, error) &&
                     serve(db, &call, workspace ? workspace : &left_to_the_library, stream, error));
}

/* ---- Typed calls ---- */

bool args_read(const void *given, void *copy, size_t least, size_t known, const char *name,
               error *error) {
    if (!given) return refuse(error, "the %s is NULL", name);
    const size_t stated = *(const size_t *)given;
    if (stated < least || stated > 16 * known)
        return refuse(error, "its size is not that of a %s; start from its defaults", name);
    for (size_t i = known; i < stated; i++)
        if (((const char *)given)[i])
            return refuse(error, "the %s sets a field from a later release than " TUNE_VERSION,
                          name);
    if (stated < known) memset(copy, 0, known);
    memcpy(copy, given, stated < known ? stated : known);
    return true;
}

static tune_argument member_argument(const field_spec *spec, const char *args) {
    const void *member = args + spec->member.offset;
    if (spec->type == FIELD_REAL) return tune_real(spec->name, *(const double *)member);
    if (spec->member.bytes == sizeof(int64_t))
        return tune_integer(spec->name, *(const int64_t *)member);
    const int value = *(const int *)member;
    return tune_integer(spec->name,
                        field_is_switch(spec) ? (value != 0) != spec->member.negated : value);
}

static call call_of_args(const operation *operation, const char *args,
                         tune_argument arguments[MAX_FIELDS + MAX_TENSORS]) {
    _Static_assert(MAX_FIELDS + MAX_TENSORS <= MAX_INPUTS, "an answer routes every argument");
    size_t count = 0;
    for (const field_spec *spec = operation->fields; spec->name; spec++)
        if (spec->member.offset) arguments[count++] = member_argument(spec, args);
    for (const tensor_spec *spec = operation->tensors; spec->name; spec++)
        if (spec->member.offset)
            arguments[count++] =
                tune_buffer(spec->name, *(const void *const *)(args + spec->member.offset));
    return (call){operation->name, operation, arguments, count};
}

bool call_typed(tune_db *db, const operation *operation, const void *args,
                const tune_workspace *workspace, tune_stream stream, error *error) {
    tune_argument arguments[MAX_FIELDS + MAX_TENSORS];
    const call call = call_of_args(operation, args, arguments);
    if (!db) return refuse(error, "tune_%s was given NULL", operation_short_name(operation));
    return serve(db, &call, workspace, stream, error);
}

bool problem_of_args(const operation *operation, const void *args, problem *problem, error *error) {
    tune_argument arguments[MAX_FIELDS + MAX_TENSORS];
    const call call = call_of_args(operation, args, arguments);
    return problem_start(problem, operation->name, error) && call_complete(&call, problem, error);
}
