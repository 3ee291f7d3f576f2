/* cuBLAS is column-major, so a row-major C = A * B is posed to it as C' = B' * A'. */
#include "tuner/ops/gemm.h"

#include "tuner/base/toolkit.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <stdio.h>

enum { WORKSPACE_BYTES = 32 << 20, HEURISTICS = 8 };

#define BLAS_FUNCTIONS(X)                                                                          \
    X(cublasCreate)                                                                                \
    X(cublasGetVersion)                                                                            \
    X(cublasSetStream)                                                                             \
    X(cublasSetWorkspace)                                                                          \
    X(cublasSetMathMode)                                                                           \
    X(cublasGetStatusString)                                                                       \
    X(cublasGemmEx)                                                                                \
    X(cublasGemmStridedBatchedEx)
#define LT_FUNCTIONS(X)                                                                            \
    X(cublasLtCreate)                                                                              \
    X(cublasLtMatmulDescCreate)                                                                    \
    X(cublasLtMatmulDescDestroy)                                                                   \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatrixLayoutCreate)                                                                  \
    X(cublasLtMatrixLayoutDestroy)                                                                 \
    X(cublasLtMatrixLayoutSetAttribute)                                                            \
    X(cublasLtMatmulPreferenceCreate)                                                              \
    X(cublasLtMatmulPreferenceDestroy)                                                             \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmul)

typedef struct cublas_api {
    BLAS_FUNCTIONS(DECLARE_FUNCTION)
    LT_FUNCTIONS(DECLARE_FUNCTION)
} cublas_api;

/* They last as long as the worker. */
static cublas_api api;
static struct {
    cublasHandle_t blas;
    cublasLtHandle_t lt;
    CUstream stream;
    CUdeviceptr workspace;
} shared;

static bool check(cublasStatus_t status, const char *call, error *error) {
    return status == CUBLAS_STATUS_SUCCESS ||
           fail(error, status == CUBLAS_STATUS_ALLOC_FAILED ? TUNE_OUT_OF_MEMORY : TUNE_CUDA_ERROR,
                "%s: %s", call, api.cublasGetStatusString(status));
}

#define BLAS(error, function, ...) check(api.function(__VA_ARGS__), #function, (error))

static void *pointer(CUdeviceptr address) { return (void *)(uintptr_t)address; }

/* Sums stay in f32, as ours do. Setting the stream resets the workspace, so that comes second. */
static bool start(CUstream stream, error *error) {
#define API_SYMBOL(name) SYMBOL_OF(cublas_api, name)
    static const symbol blas_symbols[] = { BLAS_FUNCTIONS(API_SYMBOL) };
    static const symbol lt_symbols[] = { LT_FUNCTIONS(API_SYMBOL) };
    static const toolkit_library blas = {
        "cuBLAS", {"libcublas.so.13", "libcublas.so.12"}, blas_symbols, COUNT_OF(blas_symbols)};
    static const toolkit_library lt = {
        "cuBLASLt", {"libcublasLt.so.13", "libcublasLt.so.12"}, lt_symbols, COUNT_OF(lt_symbols)};
    unsetenv("NVIDIA_TF32_OVERRIDE");
    shared.stream = stream;
    return toolkit_load(&lt, &api, error) && toolkit_load(&blas, &api, error) &&
           CU(error, cuMemAlloc, &shared.workspace, WORKSPACE_BYTES) &&
           BLAS(error, cublasCreate, &shared.blas) &&
           BLAS(error, cublasSetStream, shared.blas, stream) &&
           BLAS(error, cublasSetWorkspace, shared.blas, pointer(shared.workspace),
                WORKSPACE_BYTES) &&
           BLAS(error, cublasSetMathMode, shared.blas,
                CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) &&
           BLAS(error, cublasLtCreate, &shared.lt);
}

bool cublas_load(CUstream stream, char version[WORD_SIZE], error *error) {
    int number;
    if ((!shared.lt && !start(stream, error)) ||
        !BLAS(error, cublasGetVersion, shared.blas, &number))
        return false;
    snprintf(version, WORD_SIZE, "cuBLAS %d.%d.%d", number / 10000, number / 100 % 100,
             number % 100);
    return true;
}

typedef struct product {
    int m, n, k, batch;
    double alpha, beta;
    cudaDataType_t type;
    struct operand {
        cublasOperation_t operation;
        int rows, columns, stride; /* row-major, as stored */
        long long batch_stride;
    } of[GEMM_MATRICES];
} product;

static product product_of(const problem *problem) {
    static const cudaDataType_t types[] = {CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF};
    const char *layout = problem_field(problem, "layout")->word;
    product product = {
        (int)problem_integer(problem, "m"),       (int)problem_integer(problem, "n"),
        (int)problem_integer(problem, "k"),       (int)problem_integer(problem, "batch"),
        problem_field(problem, "alpha")->real,    problem_field(problem, "beta")->real,
        types[problem_integer(problem, "dtype")], {{0}}};
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const gemm_matrix matrix = gemm_matrix_in(problem, i);
        const int64_t rows = problem_integer(problem, matrix.rows),
                      stride = gemm_stride(problem, &matrix);
        product.of[i] = (struct operand){layout[i] == 't' ? CUBLAS_OP_T : CUBLAS_OP_N, (int)rows,
                                         (int)problem_integer(problem, matrix.columns), (int)stride,
                                         rows * stride};
    }
    return product;
}

static bool run_blas(const product *p, const CUdeviceptr *buffers, error *error) {
    const struct operand *a = &p->of[GEMM_A], *b = &p->of[GEMM_B], *c = &p->of[GEMM_C];
    const bool wide = p->type == CUDA_R_64F;
    const float narrow_alpha = (float)p->alpha, narrow_beta = (float)p->beta;
    const void *alpha = wide ? (const void *)&p->alpha : &narrow_alpha;
    const void *beta = wide ? (const void *)&p->beta : &narrow_beta;
    const cublasComputeType_t compute = wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (p->batch == 1)
        return BLAS(error, cublasGemmEx, shared.blas, b->operation, a->operation, p->n, p->m, p->k,
                    alpha, pointer(buffers[GEMM_B]), p->type, b->stride, pointer(buffers[GEMM_A]),
                    p->type, a->stride, beta, pointer(buffers[GEMM_C]), p->type, c->stride, compute,
                    CUBLAS_GEMM_DEFAULT);
    return BLAS(error, cublasGemmStridedBatchedEx, shared.blas, b->operation, a->operation, p->n,
                p->m, p->k, alpha, pointer(buffers[GEMM_B]), p->type, b->stride, b->batch_stride,
                pointer(buffers[GEMM_A]), p->type, a->stride, a->batch_stride, beta,
                pointer(buffers[GEMM_C]), p->type, c->stride, c->batch_stride, p->batch, compute,
                CUBLAS_GEMM_DEFAULT);
}

bool cublas_reference(const problem *problem, const CUdeviceptr *wide, error *error) {
    product product = product_of(problem);
    product.type = CUDA_R_64F;
    return run_blas(&product, wide, error);
}

/* Variant 0 is cublasGemmEx, and the others are cuBLASLt's suggestions in its order. */
struct baseline {
    product product;
    cublasLtMatmulDesc_t description;
    cublasLtMatmulPreference_t preference;
    cublasLtMatrixLayout_t layouts[GEMM_MATRICES];
    cublasLtMatmulHeuristicResult_t suggestions[HEURISTICS];
};

#define SET(error, function, object, attribute, value)                                             \
    BLAS(error, function, object, attribute, &(value), sizeof(value))

static bool describe(baseline *baseline, error *error) {
    const product *p = &baseline->product;
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const struct operand *operand = &p->of[i];
        cublasLtMatrixLayout_t *layout = &baseline->layouts[i];
        if (!BLAS(error, cublasLtMatrixLayoutCreate, layout, p->type, (uint64_t)operand->columns,
                  (uint64_t)operand->rows, operand->stride))
            return false;
        if (p->batch > 1 &&
            (!SET(error, cublasLtMatrixLayoutSetAttribute, *layout,
                  CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, p->batch) ||
             !SET(error, cublasLtMatrixLayoutSetAttribute, *layout,
                  CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, operand->batch_stride)))
            return false;
    }
    const uint64_t workspace = WORKSPACE_BYTES;
    /* Reducing in place keeps partial sums in the output's type, which only f32 may do. */
    const uint32_t reductions = p->type == CUDA_R_32F ? CUBLASLT_REDUCTION_SCHEME_MASK
                                                      : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    return BLAS(error, cublasLtMatmulDescCreate, &baseline->description, CUBLAS_COMPUTE_32F,
                CUDA_R_32F) &&
           SET(error, cublasLtMatmulDescSetAttribute, baseline->description,
               CUBLASLT_MATMUL_DESC_TRANSA, p->of[GEMM_B].operation) &&
           SET(error, cublasLtMatmulDescSetAttribute, baseline->description,
               CUBLASLT_MATMUL_DESC_TRANSB, p->of[GEMM_A].operation) &&
           BLAS(error, cublasLtMatmulPreferenceCreate, &baseline->preference) &&
           SET(error, cublasLtMatmulPreferenceSetAttribute, baseline->preference,
               CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace) &&
           SET(error, cublasLtMatmulPreferenceSetAttribute, baseline->preference,
               CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reductions);
}

baseline *cublas_open(const problem *problem, int *variants, error *error) {
    baseline *baseline = allocate(1, sizeof *baseline);
    baseline->product = product_of(problem);
    if (describe(baseline, error)) {
        int found = 0;
        const cublasStatus_t status = api.cublasLtMatmulAlgoGetHeuristic(
            shared.lt, baseline->description, baseline->layouts[GEMM_B], baseline->layouts[GEMM_A],
            baseline->layouts[GEMM_C], baseline->layouts[GEMM_C], baseline->preference, HEURISTICS,
            baseline->suggestions, &found);
        *variants = 1 + (status == CUBLAS_STATUS_SUCCESS ? found : 0);
        if (status == CUBLAS_STATUS_NOT_SUPPORTED ||
            check(status, "cublasLtMatmulAlgoGetHeuristic", error))
            return baseline;
    }
    cublas_close(baseline);
    return NULL;
}

bool cublas_run(baseline *baseline, int variant, const CUdeviceptr *buffers, error *error) {
    if (variant == 0) return run_blas(&baseline->product, buffers, error);
    const float alpha = (float)baseline->product.alpha, beta = (float)baseline->product.beta;
    void *c = pointer(buffers[GEMM_C]);
    return BLAS(error, cublasLtMatmul, shared.lt, baseline->description, &alpha,
                pointer(buffers[GEMM_B]), baseline->layouts[GEMM_B], pointer(buffers[GEMM_A]),
                baseline->layouts[GEMM_A], &beta, c, baseline->layouts[GEMM_C], c,
                baseline->layouts[GEMM_C], &baseline->suggestions[variant - 1].algo,
                pointer(shared.workspace), WORKSPACE_BYTES, shared.stream);
}

const char *cublas_name(int variant) { return variant == 0 ? "cuBLAS" : "cuBLASLt"; }

/* These only free host memory. */
void cublas_close(baseline *baseline) {
    if (baseline->preference) api.cublasLtMatmulPreferenceDestroy(baseline->preference);
    if (baseline->description) api.cublasLtMatmulDescDestroy(baseline->description);
    for (int i = 0; i < GEMM_MATRICES; i++)
        if (baseline->layouts[i]) api.cublasLtMatrixLayoutDestroy(baseline->layouts[i]);
    free(baseline);
}
