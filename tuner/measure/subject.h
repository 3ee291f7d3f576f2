/* Something to verify or time: a plan and its cubin, or one of the vendor's ways. */
#pragma once

#include "runtime/plan/executor.h"
#include "tuner/base/message.h"
#include "tuner/vendor/library.h"

typedef struct subject {
    plan *plan;
    executor *executor;
    const vendor_library *library;
    baseline *baseline;
    int variant;
} subject;

/* A problem without ranges, and where its buffers are. */
typedef struct operands {
    problem problem;
    int count;
    buffer_spec specs[MAX_BUFFERS];
    CUdeviceptr addresses[MAX_BUFFERS];
} operands;

double operands_bytes(const operands *operands);

/* Loads the plan and cubin that are attached to `holder`. Unload it after a failure too. */
bool subject_load(subject *subject, const message *message, const json_t *holder, error *error);
void subject_unload(subject *subject);

size_t subject_workspace_bytes(const subject *subject);
size_t subject_zeroed_bytes(const subject *subject);

bool subject_run(const subject *subject, const operands *operands, CUdeviceptr workspace,
                 CUstream stream, error *error);
