/* A server's use of the library: threads that find, look up and launch at once, on streams of their
 * own and on a shared one, with sizes that hit and sizes that miss. The database must have a winner
 * for `gemm m=1..9000 n=8 k=256`. It prints how much host and GPU memory grew in the last of three
 * rounds.
 *
 *     server LAUNCHES_IN_EACH_ROUND
 */
#include "runtime/examples/check.h"

#include <malloc.h>
#include <pthread.h>

enum { THREADS = 4, LARGEST_M = 9000, N = 8, K = 256 };

static tune_db *db;
static CUdeviceptr memory;
static CUstream streams[THREADS + 1];
static long launches, round_number;

static void expect(tune_status status, tune_status wanted) {
    if (status == wanted) return;
    fprintf(stderr, "status %d in place of %d: %s\n", status, wanted, tune_message());
    exit(1);
}

static void *serve(void *own_stream) {
    const long thread = (CUstream *)own_stream - streams;
    tune_gemm_args args = TUNE_GEMM_DEFAULTS;
    args.n = N, args.k = K;
    args.a = args.b = (void *)(uintptr_t)memory;
    args.c = (float *)(uintptr_t)memory + (long)LARGEST_M * K;
    start_cuda();
    for (long i = 0; i < launches / THREADS; i++) {
        CUstream stream = streams[i % 2 ? thread : THREADS];
        args.m =
            i % 4 ? 1 + i % 7 : 1 + (i / 4 * THREADS + thread + 1237 * round_number) % LARGEST_M;
        expect(tune_gemm(db, &args, stream), TUNE_OK);
        if (i % 64) continue;
        tune_kernel *kernel;
        tune_info info = {.size = sizeof info};
        const tune_argument arguments[] = {tune_buffer("a", args.a), tune_buffer("b", args.b),
                                           tune_buffer("c", args.c), tune_integer("m", args.m)};
        expect(tune_find(db, "gemm m=1..9000 n=8 k=256", &kernel), TUNE_OK);
        expect(tune_launch(kernel, arguments, 4, NULL, stream), TUNE_OK);
        expect(tune_lookup(db, NULL, "gemm m=3 n=8 k=256", &info), TUNE_OK);
        args.m += LARGEST_M;
        expect(tune_gemm(db, &args, stream), TUNE_MISS);
    }
    return NULL;
}

static void run_round(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, serve, &streams[i]) != 0) exit(1);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    check_cuda(cuCtxSynchronize());
    round_number++;
}

int main(int argc, char **argv) {
    launches = size_argument(argc > 1 ? argv[1] : "", THREADS, 1L << 40);
    start_cuda();
    check_cuda(cuMemAlloc(&memory, sizeof(float) * LARGEST_M * (K + N)));
    for (int i = 0; i <= THREADS; i++)
        check_cuda(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    check_tune(tune_open(NULL, &db));
    run_round();
    run_round();
    size_t free_before, free_after, total;
    const size_t used_before = mallinfo2().uordblks;
    check_cuda(cuMemGetInfo(&free_before, &total));
    run_round();
    check_cuda(cuMemGetInfo(&free_after, &total));
    printf("{\"host\": %ld, \"gpu\": %ld}\n", (long)(mallinfo2().uordblks - used_before),
           (long)(free_before - free_after));
    tune_close(db);
    return 0;
}
