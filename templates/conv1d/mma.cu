// Implicit GEMM through mma.sync: GEMM's kernel, with a convolution's addressing.
#include "product.cuh"

#include "../gemm/mma.cu"
