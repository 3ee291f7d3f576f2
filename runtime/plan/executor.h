/* The one place where plans run, for the tuner and for programs alike. */
#pragma once

#include "runtime/base/driver.h"
#include "runtime/plan/binding.h"

/* A plan and its cubin, loaded into one context. */
typedef struct executor executor;

/* Loads into the current context; safe while a stream is being captured. `plan` must outlive the
 * result, and `image` need not. */
executor *executor_load(const plan *plan, const void *image, error *error);

/* Call in the same context, once the launches have finished. NULL is allowed. */
void executor_free(executor *executor);

/* Queues every step, for a finished binding. The plan's zeroed part of `workspace` must be zero. */
bool executor_run(executor *executor, const binding *binding, CUdeviceptr workspace,
                  CUstream stream, error *error);

/* The same, for a workspace with any contents: it checks the address and zeroes that part first. */
bool executor_run_on_any(executor *executor, const binding *binding, CUdeviceptr workspace,
                         CUstream stream, error *error);

/* Allocates `bytes` whose first `filled` are a copy of `data`, or zero if that is NULL. Returns
 * when they are in place, without disturbing any stream or capture. */
bool device_memory_create(size_t bytes, const void *data, size_t filled, CUdeviceptr *memory,
                          error *error);

/* Waits for the stream. */
bool device_memory_read(CUdeviceptr memory, void *data, size_t bytes, CUstream stream,
                        error *error);

/* Frees without disturbing any capture. 0 is allowed. */
void device_memory_free(CUdeviceptr memory);
