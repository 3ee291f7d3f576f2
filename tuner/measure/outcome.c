#include "tuner/measure/outcome.h"

#include <stddef.h>

const char *const outcome_names[] = {"ok",    "pruned",  "compile_error", "launch_error",
                                     "crash", "timeout", "wrong",         NULL};
