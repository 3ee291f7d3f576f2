/* What the typed calls, such as tune_gemm, need from a tune_db. */
#ifndef RUNTIME_LIBRARY_H
#define RUNTIME_LIBRARY_H

#include "runtime/problem.h"

/* Makes the kernel that `request` describes, for the GPU with that ordinal. */
typedef tune_kernel *kernel_maker(tune_db *db, int device, const void *request, error *error);

/* Calls `make` the first time that it sees these bytes on the current GPU, and remembers the
 * kernel or the miss. The kernel belongs to `db`. */
tune_kernel *library_kernel(tune_db *db, kernel_maker *make, const void *request, size_t bytes,
                            error *error);

/* Whether a caller's struct is one that this library knows, by the size that it states. */
bool check_struct_size(size_t stated, size_t known, const char *name, error *error);

/* A kernel_maker whose request is a problem's text. */
tune_kernel *library_make_stored(tune_db *db, int device, const void *text, error *error);

#endif
