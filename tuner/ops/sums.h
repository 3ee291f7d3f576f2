/* What operations that are sums of products share: the bound on their error, and their unit. */
#pragma once

#include "tuner/ops/op.h"

/* `terms` products of inputs from [-1, 1), times `factor`. `added` bounds what is added to that. */
typedef struct sum_of_products {
    tune_dtype dtype, out_type;
    tune_activation activation;
    double terms, factor, added;
} sum_of_products;

tolerance tolerance_of_sum(const sum_of_products *sum, data_pass pass);

/* What the parts of a complex type are multiplied as; any other type is its own. */
tune_dtype real_type_of(tune_dtype dtype);

/* What multiplies inputs of this type. */
arithmetic_unit unit_of(tune_dtype dtype);
