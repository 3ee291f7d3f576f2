/* tune_gemm: works out the problem that a call poses, and launches its kernel. */
#include "runtime/gemm_problem.h"
#include "runtime/kernel.h"
#include "runtime/library.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

extern const char embedded_runtime_scale_ptx[];

/* All that selects a kernel. It has no padding, because requests are compared as bytes. */
typedef struct request {
    int64_t m, n, k, batch;
    uint8_t dtype, layout, reads_c, alignment[GEMM_MATRICES], unused[2];
} request;

static int64_t row_length(const gemm_matrix *matrix, int64_t m, int64_t n, int64_t k) {
    return *matrix->columns == 'm' ? m : *matrix->columns == 'n' ? n : k;
}

static tune_kernel *make_product(tune_db *db, int device, const void *bytes, error *error) {
    const request *request = bytes;
    char text[PROBLEM_TEXT_SIZE];
    int used =
        snprintf(text, sizeof text,
                 "gemm m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " batch=%" PRId64
                 " dtype=%s layout=%s reads_c=%d",
                 request->m, request->n, request->k, request->batch, gemm_dtypes[request->dtype],
                 gemm_layouts[request->layout], request->reads_c);
    for (int i = 0; i < GEMM_MATRICES; i++) {
        /* Any leading dimension that leaves the alignment class as it is. */
        const gemm_matrix matrix = gemm_matrix_of(i, request->dtype, request->layout);
        const int64_t columns = row_length(&matrix, request->m, request->n, request->k);
        used += snprintf(text + used, sizeof text - (size_t)used, " %s=%" PRId64 " %s=%d",
                         matrix.leading, (columns + 15) / 16 * 16, matrix.aligned,
                         request->alignment[i]);
    }
    return library_make_stored(db, device, text, error);
}

static tune_kernel *make_scale(tune_db *db, int device, const void *request, error *error) {
    static const char plan[] =
        "plan 1\n"
        "buffer c 2\n"
        "integer batch 1 2147483647 1 required\n"
        "integer m 1 2147483647 1 required\n"
        "integer n 1 2147483647 1 required\n"
        "integer ldc n 2147483647 1 required\n"
        "integer dtype 0 2 1 required\n"
        "real beta 0 any\n"
        "launch scale ceil_div(((batch*m)*n),256) 1 1 256 1 1 0\n"
        "pointer c 0\nu64 ((batch*m)*n)\nu64 n\nu64 ldc\nf32 beta\nu32 dtype\n"
        "end\n";
    (void)db, (void)device, (void)request;
    return kernel_create(plan, embedded_runtime_scale_ptx, strlen(embedded_runtime_scale_ptx) + 1,
                         "", error);
}

static bool scale(tune_db *db, const tune_gemm_args *args, int64_t ldc, tune_stream stream,
                  error *error) {
    if (args->beta == 1) return true;
    const tune_argument arguments[] = {
        tune_buffer("c", args->c),    tune_integer("batch", args->batch),
        tune_integer("m", args->m),   tune_integer("n", args->n),
        tune_integer("ldc", ldc),     tune_integer("dtype", args->dtype),
        tune_real("beta", args->beta)};
    tune_kernel *kernel = library_kernel(db, make_scale, "", 0, error);
    return kernel && tune_launch(kernel, arguments, COUNT_OF(arguments), NULL, stream) == TUNE_OK;
}

static bool check_call(const tune_db *db, const tune_gemm_args *args, error *error) {
    if (!db || !args) return refuse(error, "tune_gemm was given NULL");
    if (args->size != sizeof *args)
        return refuse(error, "args->size is not that of a tune_gemm_args that this library knows; "
                             "start from TUNE_GEMM_DEFAULTS");
    if ((unsigned)args->dtype > TUNE_BF16 || (unsigned)args->layout > TUNE_TT)
        return refuse(error, "unknown dtype %d or layout %d", args->dtype, args->layout);
    const int64_t all =
        args->m | args->n | args->k | args->batch | args->lda | args->ldb | args->ldc;
    return (all >= 0 && all <= INT32_MAX) ||
           refuse(error, "sizes and leading dimensions must not be negative, nor need 32 bits");
}

static bool gemm(tune_db *db, const tune_gemm_args *args, tune_stream stream, error *error) {
    if (!check_call(db, args, error)) return false;
    if (args->m == 0 || args->n == 0 || args->batch == 0) return true;

    const void *pointers[] = {args->a, args->b, args->c};
    int64_t strides[] = {args->lda, args->ldb, args->ldc};
    request request = {
        args->m,         args->n, args->k, args->batch, (uint8_t)args->dtype, (uint8_t)args->layout,
        args->beta != 0, {0},     {0}};
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const gemm_matrix matrix = gemm_matrix_of(i, (int)args->dtype, (int)args->layout);
        if (strides[i] == 0) strides[i] = row_length(&matrix, args->m, args->n, args->k);
        request.alignment[i] = (uint8_t)alignment_of((uintptr_t)pointers[i] |
                                                     (uint64_t)(strides[i] * matrix.element_bytes));
        if (request.alignment[i] < matrix.element_bytes)
            return refuse(error, "%s is not aligned to its elements", matrix.name);
    }
    if (args->k == 0 || args->alpha == 0) return scale(db, args, strides[GEMM_C], stream, error);

    const tune_argument arguments[] = {tune_buffer("a", args->a),
                                       tune_buffer("b", args->b),
                                       tune_buffer("c", args->c),
                                       tune_real("alpha", args->alpha),
                                       tune_real("beta", args->beta),
                                       tune_integer("lda", strides[GEMM_A]),
                                       tune_integer("ldb", strides[GEMM_B]),
                                       tune_integer("ldc", strides[GEMM_C])};
    tune_kernel *kernel = library_kernel(db, make_product, &request, sizeof request, error);
    return kernel && tune_launch(kernel, arguments, COUNT_OF(arguments), NULL, stream) == TUNE_OK;
}

tune_status tune_gemm(tune_db *db, const tune_gemm_args *args, tune_stream stream) {
    error *error = error_of_thread();
    return gemm(db, args, stream, error) ? TUNE_OK : error->status;
}
