/* What the typed calls, such as tune_gemm, need from a tune_db. */
#ifndef RUNTIME_LIBRARY_H
#define RUNTIME_LIBRARY_H

#include "runtime/winners/kernel.h"

/* Writes the problem that a typed call's request poses. */
typedef void problem_writer(const void *request, char text[PROBLEM_TEXT_SIZE]);

typedef struct typed_call {
    problem_writer *write;
    const void *request; /* all that selects the kernel, compared as bytes */
    size_t request_bytes;
    const tune_argument *arguments;
    size_t argument_count;
    const tune_workspace *workspace;
} typed_call;

/* Finds the kernel and launches it, or answers the workspace's query. */
bool library_call(tune_db *db, const typed_call *call, tune_stream stream, error *error);

/* For a call that needs no kernel: answers the query, and returns whether there was one. */
bool library_answer_nothing(const tune_workspace *workspace);

/* The kernel of runtime/scale.ptx, with this plan. It belongs to `db`. */
bool library_scaler(tune_db *db, const char *plan, tune_kernel *kernel, error *error);

/* Whether a caller's struct, which starts with its size, asks for nothing that this release lacks.
 */
bool check_struct(const void *args, size_t known, const char *name, error *error);

#endif
