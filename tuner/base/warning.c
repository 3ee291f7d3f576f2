#include "tuner/base/warning.h"

#include "tuner/base/json.h"

#include <stdarg.h>
#include <stdio.h>

void warn(const char *format, ...) {
    static json_t *given;
    char message[sizeof(error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!given) given = json_object();
    if (!json_object_get(given, message)) fprintf(stderr, "warning: %s\n", message);
    json_object_set_new_nocheck(given, message, json_true());
}
