/* A buffer that a problem reads or writes. */
#pragma once

#include "runtime/tensor.h"

enum { MAX_BUFFERS = 24 };

typedef enum data_pass {
    PASS_RANDOM, /* signed random data, which shows a loss of precision */
    PASS_SIGNS,  /* +1 and -1, which make a sum of products exact, and so show one dropped term */
    PASS_VENDOR  /* random too, but a baseline of several kernels may round between them */
} data_pass;

typedef struct buffer_spec {
    const char *name;
    tune_dtype type; /* one that is its own part */
    tune_role role;
    int64_t rows, columns, stride; /* in elements; what lies between rows is not the kernel's */
    int alignment;                 /* that a kernel may rely on */
    struct {
        enum { START_POISON, START_RANDOM, START_DATA, START_MADE } kind;
        double low, high;
        const void *data;
        tune_dtype data_type;
        void (*make)(const struct buffer_spec *spec, data_pass pass, double *values);
    } start;
    int64_t more_planes, plane_stride; /* further sets of rows, which may interleave with these */
} buffer_spec;

static inline int64_t buffer_count(const buffer_spec *spec) {
    return (spec->more_planes + 1) * spec->rows * spec->columns;
}

/* From its first element to its last. */
static inline int64_t buffer_span(const buffer_spec *spec) {
    return spec->more_planes * spec->plane_stride + (spec->rows - 1) * spec->stride + spec->columns;
}

static inline size_t buffer_bytes(const buffer_spec *spec) {
    return (size_t)buffer_span(spec) * type_bytes(spec->type);
}
