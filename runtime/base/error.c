#include "runtime/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(error *error, tune_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_prefix(error *error, const char *format, ...) {
    char cause[sizeof error->message];
    memcpy(cause, error->message, sizeof cause);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error_append(error, "%s", cause);
}

void error_append(error *error, const char *format, ...) {
    const size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}

error *error_of_thread(void) {
    static _Thread_local error last;
    return &last;
}
