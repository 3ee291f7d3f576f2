/* tune_gemm: works out the problem that a call poses, and launches its kernel. */
#include "runtime/gemm_problem.h"
#include "runtime/library.h"

#include <inttypes.h>
#include <stdio.h>

/* All that selects a kernel. It has no padding, because requests are compared as bytes. */
typedef struct request {
    int64_t m, n, k, batch;
    uint8_t dtype, out_dtype, layout, reads_c, scales, bias, activation, residual, atomics;
    uint8_t alignment[GEMM_MATRICES], unused[4];
} request;

static int64_t size_named(const char *name, const request *request) {
    return *name == 'm' ? request->m : *name == 'n' ? request->n : request->k;
}

static gemm_matrix matrix_in(const request *request, int index) {
    return gemm_matrix_of(index, index == GEMM_C ? request->out_dtype : request->dtype,
                          request->layout);
}

static void describe(const void *bytes, char text[PROBLEM_TEXT_SIZE]) {
    const request *r = bytes;
    int used = snprintf(text, PROBLEM_TEXT_SIZE,
                        "gemm m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " batch=%" PRId64
                        " dtype=%s out_dtype=%s layout=%s reads_c=%d scales=%s bias=%d"
                        " activation=%s residual=%d atomics=%d",
                        r->m, r->n, r->k, r->batch, dtype_names[r->dtype],
                        r->out_dtype == TUNE_F64 ? "auto" : dtype_names[r->out_dtype],
                        gemm_layouts[r->layout], r->reads_c, gemm_scales[r->scales], r->bias,
                        activation_names[r->activation], r->residual, r->atomics);
    for (int i = 0; i < GEMM_MATRICES; i++) {
        /* Rows that are better aligned than their length allows must be padded, and any amount will
         * do. */
        const gemm_matrix matrix = matrix_in(r, i);
        const int64_t columns = size_named(matrix.columns, r);
        const bool padded =
            alignment_of((uint64_t)(columns * dtype_bytes(matrix.dtype))) < r->alignment[i];
        used += snprintf(text + used, PROBLEM_TEXT_SIZE - (size_t)used, " %s=%" PRId64 " %s=%d",
                         matrix.leading, padded ? (columns + 15) / 16 * 16 : 0, matrix.aligned,
                         r->alignment[i]);
    }
}

typedef struct strides {
    int64_t row[GEMM_MATRICES], batch[GEMM_MATRICES];
} strides;

static bool scale(tune_db *db, const tune_gemm_args *args, const request *request,
                  const strides *strides, tune_stream stream, error *error) {
    static const char plan[] =
        "plan 1\n"
        "buffer c 2\n"
        "integer batch 1 2147483647 1 required\n"
        "integer m 1 2147483647 1 required\n"
        "integer n 1 2147483647 1 required\n"
        "integer ldc n 2147483647 1 required\n"
        "integer stride_c 0 9223372036854775807 1 required\n"
        "integer dtype 0 4 1 required\n"
        "real beta 0 any\n"
        "launch scale ceil_div(((batch*m)*n),256) 1 1 256 1 1 0\n"
        "pointer c 0\nu64 ((batch*m)*n)\nu64 m\nu64 n\nu64 ldc\nu64 stride_c\nf64 beta\nu32 dtype\n"
        "end\n";
    if (library_answer_nothing(&args->workspace) || args->beta == 1) return true;
    const tune_argument arguments[] = {tune_buffer("c", args->c),
                                       tune_integer("batch", args->batch),
                                       tune_integer("m", args->m),
                                       tune_integer("n", args->n),
                                       tune_integer("ldc", strides->row[GEMM_C]),
                                       tune_integer("stride_c", strides->batch[GEMM_C]),
                                       tune_integer("dtype", request->out_dtype),
                                       tune_real("beta", args->beta)};
    tune_kernel kernel;
    return library_scaler(db, plan, &kernel, error) &&
           tune_launch(&kernel, arguments, COUNT_OF(arguments), NULL, stream) == TUNE_OK;
}

static bool check_call(const tune_db *db, const tune_gemm_args *args, error *error) {
    if (!db) return refuse(error, "tune_gemm was given NULL");
    if (!check_struct(args, sizeof *args, "tune_gemm_args", error)) return false;
    if ((unsigned)args->dtype > TUNE_F32X3 || (unsigned)args->layout > TUNE_TT ||
        (unsigned)args->activation > TUNE_SILU || (unsigned)args->scales > TUNE_ROW_SCALES)
        return refuse(error, "unknown dtype %d, layout %d, activation %d or scales %d", args->dtype,
                      args->layout, args->activation, args->scales);
    if (gemm_out_dtype(args->dtype, args->out_dtype) == TUNE_AUTO)
        return refuse(error, "dtype %s cannot have out_dtype %d", dtype_names[args->dtype],
                      args->out_dtype);
    const int64_t all =
        args->m | args->n | args->k | args->batch | args->lda | args->ldb | args->ldc;
    return (all >= 0 && all <= INT32_MAX) ||
           refuse(error, "sizes and leading dimensions must not be negative, nor need 32 bits");
}

/* Fills in the strides that were left out, and the request's alignments. */
static bool locate(const tune_gemm_args *args, request *request, strides *strides, error *error) {
    const uintptr_t addresses[] = {(uintptr_t)args->a, (uintptr_t)args->b,
                                   (uintptr_t)args->c | (uintptr_t)args->residual};
    *strides = (struct strides){{args->lda, args->ldb, args->ldc},
                                {args->stride_a, args->stride_b, args->stride_c}};
    for (int i = 0; i < GEMM_MATRICES; i++) {
        const gemm_matrix matrix = matrix_in(request, i);
        const uint64_t bytes = (uint64_t)dtype_bytes(matrix.dtype);
        if (strides->row[i] == 0) strides->row[i] = size_named(matrix.columns, request);
        if (strides->batch[i] == TUNE_PACKED || args->batch == 1)
            strides->batch[i] = size_named(matrix.rows, request) * strides->row[i];
        if (strides->batch[i] < 0) return refuse(error, "%s is negative", matrix.batch_stride);
        request->alignment[i] = (uint8_t)alignment_of(
            addresses[i] | (uint64_t)(strides->row[i] | strides->batch[i]) * bytes);
        if (request->alignment[i] < bytes)
            return refuse(error, "%s is not aligned to its elements", matrix.name);
    }
    return gemm_batches_apart(args->batch, args->m, args->n, strides->row[GEMM_C],
                              strides->batch[GEMM_C]) ||
           refuse(error, "with this stride_c, the matrices of C overlap");
}

static bool launch(tune_db *db, const tune_gemm_args *args, const request *request,
                   const strides *strides, tune_stream stream, error *error) {
    tune_argument arguments[16] = {tune_buffer("a", args->a),
                                   tune_buffer("b", args->b),
                                   tune_buffer("c", args->c),
                                   tune_real("alpha", args->alpha),
                                   tune_real("beta", args->beta),
                                   tune_integer("lda", strides->row[GEMM_A]),
                                   tune_integer("ldb", strides->row[GEMM_B]),
                                   tune_integer("ldc", strides->row[GEMM_C])};
    size_t count = 8;
    if (args->batch > 1) {
        arguments[count++] = tune_integer("stride_a", strides->batch[GEMM_A]);
        arguments[count++] = tune_integer("stride_b", strides->batch[GEMM_B]);
        arguments[count++] = tune_integer("stride_c", strides->batch[GEMM_C]);
    }
    if (args->bias) arguments[count++] = tune_buffer("bias", args->bias);
    if (args->residual) arguments[count++] = tune_buffer("residual", args->residual);
    if (args->scales) {
        arguments[count++] = tune_buffer("scale_a", args->scale_a);
        arguments[count++] = tune_buffer("scale_b", args->scale_b);
    }
    const typed_call call = {describe,  request, sizeof *request,
                             arguments, count,   &args->workspace};
    return library_call(db, &call, stream, error);
}

static bool gemm(tune_db *db, const tune_gemm_args *args, tune_stream stream, error *error) {
    if (!check_call(db, args, error)) return false;
    if (args->m == 0 || args->n == 0 || args->batch == 0)
        return library_answer_nothing(&args->workspace), true;
    request request = {.m = args->m,
                       .n = args->n,
                       .k = args->k,
                       .batch = args->batch,
                       .dtype = (uint8_t)args->dtype,
                       .out_dtype = (uint8_t)gemm_out_dtype(args->dtype, args->out_dtype),
                       .layout = (uint8_t)args->layout,
                       .reads_c = args->beta != 0,
                       .scales = (uint8_t)args->scales,
                       .bias = args->bias != NULL,
                       .activation = (uint8_t)args->activation,
                       .residual = args->residual != NULL,
                       .atomics = args->atomics != 0};
    strides strides;
    if (!locate(args, &request, &strides, error)) return false;
    const bool plain = !request.bias && !request.activation && !request.residual;
    if (plain && (args->k == 0 || args->alpha == 0))
        return scale(db, args, &request, &strides, stream, error);
    if (args->k == 0) return refuse(error, "no kernel serves k=0 with an epilogue");
    return launch(db, args, &request, &strides, stream, error);
}

tune_status tune_gemm(tune_db *db, const tune_gemm_args *args, tune_stream stream) {
    error *error = error_of_thread();
    return gemm(db, args, stream, error) ? TUNE_OK : error->status;
}
