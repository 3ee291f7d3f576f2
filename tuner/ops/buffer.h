/* A buffer that a problem reads or writes. */
#ifndef TUNER_OPS_BUFFER_H
#define TUNER_OPS_BUFFER_H

#include "runtime/dtypes.h"
#include "runtime/base/words.h"

enum { MAX_BUFFERS = 24 };

/* In the order of templates/measure/check.cu. */
typedef enum element_type {
    TYPE_F32,
    TYPE_F16,
    TYPE_BF16,
    TYPE_E4M3,
    TYPE_F64,
    TYPE_I8,
    TYPE_U8,
    TYPE_I16,
    TYPE_U16,
    TYPE_I32,
    TYPE_U32,
    TYPE_I64,
    TYPE_U64
} element_type;

/* Ends with NULL. */
extern const char *const element_type_names[];
size_t element_bytes(element_type type);
static inline bool is_floating(element_type type) { return type <= TYPE_F64; }

/* How a type lies in memory. */
element_type element_type_of(tune_dtype dtype);

/* The largest relative error of rounding to the type; 0 for integers. */
double element_roundoff(element_type type);

typedef enum buffer_role { ROLE_IN, ROLE_OUT, ROLE_INOUT } buffer_role;
extern const char *const buffer_role_names[];

typedef enum data_pass {
    PASS_RANDOM, /* signed random data, which shows a loss of precision */
    PASS_SIGNS,  /* +1 and -1, which make a sum of products exact, and so show one dropped term */
    PASS_VENDOR  /* random too, but a baseline of several kernels may round between them */
} data_pass;

typedef struct buffer_spec {
    const char *name;
    element_type type;
    buffer_role role;
    int64_t rows, columns, stride; /* in elements; what lies between rows is not the kernel's */
    int alignment;                 /* that a kernel may rely on */
    struct {
        enum { START_POISON, START_RANDOM, START_DATA, START_MADE } kind;
        double low, high;
        const void *data;
        element_type data_type;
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

/* An input of one row, aligned to its elements and uniform in [low, high). */
buffer_spec vector_spec(const char *name, element_type type, int64_t count, double low,
                        double high);

/* The bytes that must move if each element is read or written once, as its role says. */
double buffers_traffic(const buffer_spec *specs, int count);

static inline size_t buffer_bytes(const buffer_spec *spec) {
    return (size_t)buffer_span(spec) * element_bytes(spec->type);
}

#endif
