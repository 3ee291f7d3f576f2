/* A reference in another program, such as a Python function, behind a Unix socket. For each check,
 * the worker connects and sends a line with the problem, and then the bytes of each buffer that is
 * not only an output. The answer is a line, which is empty or else says what went wrong, and then
 * the bytes of each buffer that is not only an input. */
#pragma once

#include "tuner/measure/device.h"
#include "tuner/measure/subject.h"

/* Overwrites the outputs with the reference's. */
bool outsider_run(const char *socket_path, device *device, const operands *operands, error *error);
