/* tune_gemm. */
#include "runtime/call.h"
#include "runtime/library.h"
#include "runtime/ops/gemm.h"
#include "runtime/tensor.h"

static const char scaling_plan[] =
    "plan 1\n"
    "buffer c 2\n"
    "integer batch 1 2147483647 1 required\n"
    "integer m 1 2147483647 1 required\n"
    "integer n 1 2147483647 1 required\n"
    "integer ldc n 2147483647 1 optional\n"
    "integer stride_c 0 9223372036854775807 1 default (m*ldc)\n"
    "integer dtype 0 4 1 required\n"
    "real beta 0 any\n"
    "launch scale ceil_div(((batch*m)*n),256) 1 1 256 1 1 0\n"
    "pointer c 0\nu64 ((batch*m)*n)\nu64 m\nu64 n\nu64 ldc\nu64 stride_c\nf64 beta\nu32 dtype\n"
    "end\n";

/* C = beta * C, for a product that has no terms or whose alpha is 0. A and B are not looked at. */
static bool scale_only(tune_db *db, tune_gemm_args args, tune_stream stream, error *error) {
    problem problem;
    tune_kernel kernel;
    args.k = 1;
    args.a = args.b = NULL;
    args.lda = args.ldb = args.stride_a = args.stride_b = 0;
    if (!problem_of_args(&gemm_operation, &args, &problem, error)) return false;
    if (args.workspace.query) *args.workspace.query = 0;
    if (args.workspace.query || args.beta == 1) return true;
    if (!library_scaler(db, scaling_plan, &kernel, error)) return false;
    problem_bind(&problem, kernel_plan(&kernel), &kernel.binding);
    const tune_argument arguments[] = {tune_buffer("c", args.c),
                                       tune_integer("dtype", problem_tensor(&problem, "c").type)};
    return tune_launch(&kernel, arguments, COUNT_OF(arguments), NULL, stream) == TUNE_OK;
}

static bool gemm(tune_db *db, const tune_gemm_args *given, tune_stream stream, error *error) {
    tune_gemm_args args;
    if (!ARGS_READ(tune_gemm_args, given, &args, error)) return false;
    if (args.out_dtype == gemm_usual_out_dtype(args.dtype)) args.out_dtype = TUNE_AUTO;
    if (!args.experts) args.experts = 1;
    if (!args.scale_group) args.scale_group = 128;
    if (args.batch == 1) args.stride_a = args.stride_c = TUNE_PACKED;
    if (args.batch == 1 && (args.experts == 1 || args.b_dtype)) args.stride_b = TUNE_PACKED;
    if (args.experts == 1) args.offsets = NULL;
    if (!args.scales) args.scale_a = args.scale_b = NULL;
    if (db && args.m > 0 && args.n > 0 && args.batch > 0 && args.k >= 0) {
        const bool plain = !args.bias && !args.activation && !args.residual;
        const bool can_scale =
            args.dtype <= TUNE_F32X3 && args.experts == 1 && !args.gate && !args.b_dtype;
        if (plain && can_scale && (args.k == 0 || args.alpha == 0))
            return scale_only(db, args, stream, error);
        if (args.k == 0 && !plain) return refuse(error, "no kernel serves k=0 with an epilogue");
    }
    return call_typed(db, &gemm_operation, &args, &args.workspace, stream, error);
}

tune_status tune_gemm(tune_db *db, const tune_gemm_args *args, tune_stream stream) {
    return status_of(gemm(db, args, stream, error_of_thread()));
}
