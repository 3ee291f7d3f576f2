/* --shapes for what other tools recorded: a PyTorch profiler trace or a cuBLASLt log, plain or
 * gzipped. */
#pragma once

#include "tuner/run/session.h"

bool file_is_trace(const char *path);

/* Adds the problems of `*operation`, most often called first. If that is NULL, it becomes the first
 * problem's. */
bool trace_read(const char *path, const operation **operation, request_list *requests,
                error *error);
