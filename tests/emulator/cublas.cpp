// A cuBLAS of three plain loops, which sums 16-bit floats in f32. Its cuBLASLt has nothing
// to suggest.
#include "formats.h"
#include "threads.h"

#include <complex>
#include <cublas_api.h>

namespace {

using emulated::Bfloat;
using C64 = std::complex<float>;
using C128 = std::complex<double>;

struct Matrix {
    const void *data;
    cublasOperation_t operation;
    long long stride, batch_stride;

    template <typename T> T &at(int batch, int row, int column) const {
        const long long offset =
            operation != CUBLAS_OP_N ? row * stride + column : column * stride + row;
        return static_cast<T *>(const_cast<void *>(data))[batch * batch_stride + offset];
    }

    template <typename T, typename Sum> Sum read(int batch, int row, int column) const {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): i8 is signed
        const Sum value = Sum(at<T>(batch, row, column));
        if constexpr (std::is_class_v<Sum>)
            return operation == CUBLAS_OP_C ? std::conj(value) : value;
        return value;
    }
};

template <typename T, typename Out, typename Sum>
void multiply(int m, int n, int k, int count, const void *alpha, const void *beta, Matrix a,
              Matrix b, Matrix c) {
    emulated::enqueue(
        [=, scale = *static_cast<const Sum *>(alpha), keep = *static_cast<const Sum *>(beta)] {
            for (long long i = 0; i < (long long)count * m * n; i++) {
                const int batch = int(i / m / n), row = int(i % m), column = int(i / m % n);
                Sum sum = 0;
                for (int term = 0; term < k; term++)
                    sum += a.read<T, Sum>(batch, row, term) * b.read<T, Sum>(batch, term, column);
                Out &out = c.at<Out>(batch, row, column);
                out = Out(scale * sum + (keep == Sum(0) ? Sum(0) : keep * Sum(out)));
            }
        });
}

template <typename T> cublasStatus_t give(T *out, T value) {
    *out = value;
    return CUBLAS_STATUS_SUCCESS;
}

int handle;

} // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t *out) {
    return give(out, reinterpret_cast<cublasHandle_t>(&handle));
}
cublasStatus_t cublasLtCreate(void **out) { return give<void *>(out, &handle); }
cublasStatus_t cublasGetVersion_v2(cublasHandle_t, int *version) { return give(version, 0); }
cublasStatus_t cublasSetStream_v2(cublasHandle_t, cudaStream_t) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t, void *, size_t) {
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }
const char *cublasGetStatusString(cublasStatus_t) { return "the emulator refused"; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void *alpha, const void *a, cudaDataType type,
                                          int lda, long long step_a, const void *b, cudaDataType,
                                          int ldb, long long step_b, const void *beta, void *c,
                                          cudaDataType out, int ldc, long long step_c, int count,
                                          cublasComputeType_t, cublasGemmAlgo_t) {
    const auto loops =
        type == CUDA_C_32F   ? multiply<C64, C64, C64>
        : type == CUDA_C_64F ? multiply<C128, C128, C128>
        : type == CUDA_R_8I  ? multiply<int8_t, int, int>
        : type == CUDA_R_32F ? multiply<float, float, float>
        : type == CUDA_R_64F ? multiply<double, double, double>
        : type == CUDA_R_16F
            ? (out == type ? multiply<_Float16, _Float16, float> : multiply<_Float16, float, float>)
            : (out == type ? multiply<Bfloat, Bfloat, float> : multiply<Bfloat, float, float>);
    loops(m, n, k, count, alpha, beta, {a, op_a, lda, step_a}, {b, op_b, ldb, step_b},
          {c, CUBLAS_OP_N, ldc, step_c});
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t blas, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void *alpha, const void *a,
                            cudaDataType type, int lda, const void *b, cudaDataType, int ldb,
                            const void *beta, void *c, cudaDataType out, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx(blas, op_a, op_b, m, n, k, alpha, a, type, lda, 0, b, type,
                                      ldb, 0, beta, c, out, ldc, 0, 1, compute, algorithm);
}

#define ANSWERS(name, status)                                                                      \
    cublasStatus_t name() { return status; }
ANSWERS(cublasLtMatmulDescCreate, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatmulDescDestroy, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatmulDescSetAttribute, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatrixLayoutCreate, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatrixLayoutDestroy, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatrixLayoutSetAttribute, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatmulPreferenceCreate, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatmulPreferenceDestroy, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatmulPreferenceSetAttribute, CUBLAS_STATUS_SUCCESS)
ANSWERS(cublasLtMatmulAlgoGetHeuristic, CUBLAS_STATUS_NOT_SUPPORTED)
ANSWERS(cublasLtMatmul, CUBLAS_STATUS_NOT_SUPPORTED)

} // extern "C"
