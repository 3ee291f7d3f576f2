/* The problems that a record of a program's calls holds. */
#pragma once

#include "runtime/call.h"
#include "tuner/run/session.h"

#include <stdio.h>

typedef struct trace_findings {
    json_t *calls;   /* by a problem's text, in the order in which they first came */
    json_t *skipped; /* calls that pose none, by the reason */
} trace_findings;

/* `posed` is the completed problem of the call. */
void findings_add(trace_findings *found, const call *call, const problem *posed);
void findings_skip(trace_findings *found, const char *reason);

/* Each reads a whole file of its kind. */
bool profiler_trace_read(FILE *file, trace_findings *found, error *error);
bool cublaslt_log_read(FILE *file, trace_findings *found, error *error);
