/* Multiplies f32 matrices with a stored winner and checks the product. It links only libtune and
 * the driver.
 *
 *     tune gemm --m 1..64 --n 1024 --k 512
 *     build/examples/gemm 1024 512 1 7 33 64       # n, k, then each m
 */
#include "check.h"

enum { LARGEST = 1 << 20 };

typedef struct matrix {
    float *host;
    CUdeviceptr device;
    size_t bytes;
} matrix;

/* Small whole numbers, so that every sum is exact. */
static matrix matrix_create(long rows, long columns, unsigned seed) {
    matrix made = {NULL, 0, (size_t)(rows * columns) * sizeof(float)};
    made.host = malloc(made.bytes);
    if (!made.host) check_cuda(CUDA_ERROR_OUT_OF_MEMORY);
    for (long i = 0; i < rows * columns; i++) {
        seed = seed * 1664525 + 1013904223;
        made.host[i] = (float)(seed >> 29) - 4;
    }
    check_cuda(cuMemAlloc(&made.device, made.bytes));
    check_cuda(cuMemcpyHtoD(made.device, made.host, made.bytes));
    return made;
}

static void matrix_free(matrix *matrix) {
    check_cuda(cuMemFree(matrix->device));
    free(matrix->host);
}

/* Returns the number of wrong elements. */
static long multiply(tune_db *db, long m, long n, long k) {
    matrix a = matrix_create(m, k, 1), b = matrix_create(k, n, 2), c = matrix_create(m, n, 3);

    tune_gemm_args args = TUNE_GEMM_DEFAULTS;
    args.m = m;
    args.n = n;
    args.k = k;
    args.a = (const void *)(uintptr_t)a.device;
    args.b = (const void *)(uintptr_t)b.device;
    args.c = (void *)(uintptr_t)c.device;
    check_tune(tune_gemm(db, &args, NULL));
    check_cuda(cuMemcpyDtoH(c.host, c.device, c.bytes));

    long wrong = 0;
    for (long row = 0; row < m; row++) {
        float *residue = &c.host[row * n];
        for (long i = 0; i < k; i++)
            for (long column = 0; column < n; column++)
                residue[column] -= a.host[row * k + i] * b.host[i * n + column];
        for (long column = 0; column < n; column++) wrong += residue[column] != 0;
    }
    matrix_free(&a);
    matrix_free(&b);
    matrix_free(&c);
    return wrong;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fprintf(stderr, "usage: %s N K M...\n", argv[0]);
        return 2;
    }
    const long n = size_argument(argv[1], 1, LARGEST), k = size_argument(argv[2], 1, LARGEST);
    start_cuda();

    tune_db *db;
    check_tune(tune_open(NULL, &db));
    int status = 0;
    for (int i = 3; i < argc; i++) {
        const long m = size_argument(argv[i], 1, LARGEST), wrong = multiply(db, m, n, k);
        printf("m=%ld n=%ld k=%ld: %ld of %ld elements wrong\n", m, n, k, wrong, m * n);
        if (wrong) status = 1;
    }
    tune_close(db);
    return status;
}
