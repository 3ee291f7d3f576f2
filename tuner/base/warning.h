/* Warnings on standard error, about input that works but may not mean what its author thinks. */
#pragma once

#include "runtime/base/error.h"

/* Prints each different warning once, however many candidates or rows give it. */
void warn(const char *format, ...) PRINTF_LIKE(1);
