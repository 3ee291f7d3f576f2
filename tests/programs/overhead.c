/* Host time of the library's calls, in microseconds, as one line of JSON. The database must have a
 * winner for `gemm m=64 n=64 k=64 dtype=f16` that is one launch with no cluster. With --bare, that
 * very launch is also timed through cuLaunchKernel, for which it is taken from a captured graph. */
#include "runtime/examples/check.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum { SIZE = 64, CALLS = 200, ROUNDS = 200 };

static double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e6 * (double)time.tv_sec + 1e-3 * (double)time.tv_nsec;
}

static struct {
    tune_db *db;
    tune_kernel *kernel;
    tune_gemm_args args;
    CUstream stream;
    CUDA_KERNEL_NODE_PARAMS node;
} the;

static void by_name(void) {
    const tune_argument arguments[] = {tune_buffer("a", the.args.a), tune_buffer("b", the.args.b),
                                       tune_buffer("c", the.args.c)};
    check_tune(tune_launch(the.kernel, arguments, 3, NULL, the.stream));
}

static void typed(void) { check_tune(tune_gemm(the.db, &the.args, the.stream)); }

static void bare(void) {
    const CUDA_KERNEL_NODE_PARAMS *n = &the.node;
    check_cuda(cuLaunchKernel(n->func, n->gridDimX, n->gridDimY, n->gridDimZ, n->blockDimX,
                              n->blockDimY, n->blockDimZ, n->sharedMemBytes, the.stream,
                              n->kernelParams, NULL));
}

static void capture_launch(void) {
    CUgraph graph;
    CUgraphNode node;
    size_t count = 1;
    check_cuda(cuStreamBeginCapture(the.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    by_name();
    check_cuda(cuStreamEndCapture(the.stream, &graph));
    check_cuda(cuGraphGetNodes(graph, &node, &count));
    check_cuda(cuGraphKernelNodeGetParams(node, &the.node));
}

/* The fastest round. Rounds are short, so that the queue never fills. */
static double time_of(void (*call)(void)) {
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        check_cuda(cuStreamSynchronize(the.stream));
        const double started = now_us();
        for (int i = 0; i < CALLS; i++) call();
        best = fmin(best, (now_us() - started) / CALLS);
    }
    return best;
}

int main(int argc, char **argv) {
    const size_t matrix = (size_t)2 * SIZE * SIZE;
    CUdeviceptr memory;
    start_cuda();
    check_cuda(cuStreamCreate(&the.stream, CU_STREAM_NON_BLOCKING));
    check_cuda(cuMemAlloc(&memory, 3 * matrix));
    the.args = (tune_gemm_args)TUNE_GEMM_DEFAULTS;
    the.args.m = the.args.n = the.args.k = SIZE;
    the.args.dtype = TUNE_F16;
    the.args.a = (void *)(uintptr_t)memory;
    the.args.b = (void *)(uintptr_t)(memory + matrix);
    the.args.c = (void *)(uintptr_t)(memory + 2 * matrix);

    const double started = now_us();
    check_tune(tune_open(NULL, &the.db));
    check_tune(tune_find(the.db, "gemm m=64 n=64 k=64 dtype=f16", &the.kernel));
    printf("{\"open_and_find\": %.1f", now_us() - started);
    printf(", \"tune_launch\": %.3f", time_of(by_name));
    printf(", \"tune_gemm\": %.3f", time_of(typed));
    if (argc > 1 && strcmp(argv[1], "--bare") == 0) {
        capture_launch();
        printf(", \"cuLaunchKernel\": %.3f", time_of(bare));
    }
    printf("}\n");
    check_cuda(cuStreamSynchronize(the.stream));
    tune_close(the.db);
    return 0;
}
