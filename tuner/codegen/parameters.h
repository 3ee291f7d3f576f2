/* Compares the arguments of a plan's launches with the parameters that the kernels declare. The
 * driver would read past a list that is too short, and take whatever lies beside a narrow value. */
#pragma once

#include "runtime/base/error.h"

typedef enum parameter_fit {
    PARAMETERS_MATCH,
    PARAMETERS_EXCEEDED, /* there are extra or wider arguments, of which the kernel sees a part */
    PARAMETERS_UNMET     /* there are too few, or one is too narrow */
} parameter_fit;

/* The worst of the launches. Unless they match, `finding` gets both lists. */
parameter_fit parameters_compare(const char *plan_text, const char *ptx, error *finding);
