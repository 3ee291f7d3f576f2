/* What GEMM's descriptor shares with its typed call. */
#pragma once

#include "runtime/ops/operation.h"

/* What out_dtype=auto stands for. TUNE_AUTO if `dtype` is no type. */
tune_dtype gemm_usual_out_dtype(int64_t dtype);
