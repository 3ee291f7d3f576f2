#include "tuner/ops/op.h"

#include "tuner/ops/conv1d.h"
#include "tuner/ops/gemm.h"
#include "tuner/ops/stft.h"

const op *op_of(const operation *operation) {
    static const op *const ops[] = {&gemm_op, &conv1d_op, &stft_op};
    for (int i = 0; i < COUNT_OF(ops); i++)
        if (ops[i]->operation == operation) return ops[i];
    return NULL;
}
