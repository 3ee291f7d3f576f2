/* The generic call, and what turns an operation's typed call into it. */
#pragma once

#include "runtime/winners/answers.h"

typedef struct call {
    const char *text;           /* the operation, and the fields that are not arguments */
    const operation *operation; /* set for a typed call, whose arguments are always the same */
    const tune_argument *arguments;
    size_t count;
} call;

/* Completes a problem that has the fields of the call's text. */
bool call_complete(const call *call, problem *problem, error *error);

/* What a call records: the same key as its problem, but the plainest arguments that give it, so
 * that calls which one kernel would serve add up. */
problem call_simplified(const call *call, problem plain);

/* Sets the answer's `inputs`, if it has a kernel. */
bool call_match_arguments(const call *call, answer *answer, error *error);

/* Copies a caller's struct, which starts with its size, into `copy`. Members that the caller's
 * release lacked become zero. One that only a later release has must be zero. */
bool args_read(const void *given, void *copy, size_t least, size_t known, const char *name,
               error *error);

/* Each typed struct first ended with its workspace, and has grown from there. */
#define ARGS_READ(type, given, copy, error)                                                        \
    args_read(given, copy, offsetof(type, workspace) + sizeof(tune_workspace), sizeof(type),       \
              #type, error)

/* tune_call, with the members of `args` that the descriptor names as its arguments. */
bool call_typed(tune_db *db, const operation *operation, const void *args,
                const tune_workspace *workspace, tune_stream stream, error *error);

/* The problem that such a call poses. It must not be empty. */
bool problem_of_args(const operation *operation, const void *args, problem *problem, error *error);
