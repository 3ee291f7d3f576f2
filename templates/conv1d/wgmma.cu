// Implicit GEMM on Hopper's tensor cores: GEMM's kernel, with a convolution's addressing.
#include "product.cuh"

#include "../gemm/wgmma.cu"
