/* A failure's status and message. Functions that can fail take an `error *` last, and return
 * false or NULL after filling it. */
#pragma once

#include "runtime/tune.h"

#include <stdbool.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(position) __attribute__((format(printf, (position), (position) + 1)))

typedef struct error {
    tune_status status;
    char message[2048];
} error;

void error_set(error *error, tune_status status, const char *format, ...) PRINTF_LIKE(3);

/* Puts context, such as a file and line, in front of the message. */
void error_prefix(error *error, const char *format, ...) PRINTF_LIKE(2);

/* Adds advice after the message. */
void error_append(error *error, const char *format, ...) PRINTF_LIKE(2);

/* The calling thread's own error, which tune_message() reads. */
error *error_of_thread(void);

/* What a public function returns, given whether it succeeded. */
static inline tune_status status_of(bool ok) { return ok ? TUNE_OK : error_of_thread()->status; }

#define fail(...) (error_set(__VA_ARGS__), false)
#define refuse(error, ...) fail((error), TUNE_BAD_ARGUMENT, __VA_ARGS__)
#define fail_in(...) (error_prefix(__VA_ARGS__), false)
#define fail_memory(error) fail((error), TUNE_OUT_OF_MEMORY, "out of host memory")
