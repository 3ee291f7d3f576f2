/* Descriptors for Hopper's TMA. */
#pragma once

#include "runtime/base/driver.h"
#include "runtime/plan/plan.h"

/* A plan_tensor_map with its values. It has no padding, and is zero beyond its rank. */
typedef struct tensor_layout {
    int element, swizzle, l2_fetch, rank;
    cuuint64_t extent[MAX_RANK], stride[MAX_RANK];
    cuuint32_t box[MAX_RANK], step[MAX_RANK];
} tensor_layout;

bool tensor_map_encode(const tensor_layout *layout, CUdeviceptr base, CUtensorMap *map,
                       error *error);
