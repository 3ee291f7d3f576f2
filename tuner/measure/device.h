/* The worker's context and stream, and the kernels of templates/measure/check.cu. */
#pragma once

#include "tuner/vendor/library.h"

enum { POISON = 0xff, MAX_SAMPLES_AT_ONCE = 8, TIMEOUT_EXIT_STATUS = 124 };

/* As in check.cu. */
typedef struct findings {
    uint64_t checksum, written, wrong, first_wrong;
    double squared_error, squared_expected, worst_frame;
} findings;

/* How much work may go into a measurement. */
typedef struct effort {
    int most_sets;     /* of inputs, which launches cycle through */
    int most_launches; /* in one timed graph */
    int most_rounds;   /* in which finalists take turns */
    double settle_s;   /* for more samples of a promising candidate */
    double confirm_s;  /* for repeating a finalist's check */
    bool is_thorough;  /* then other programs on the GPU and untried vendor variants are noted */
} effort;

effort effort_for(bool brief);

typedef struct device {
    int ordinal;
    gpu gpu;
    CUstream stream;
    CUevent events[MAX_SAMPLES_AT_ONCE + 1];
    CUdeviceptr findings; /* room for MAX_FINDINGS */
    double limit_s;       /* for a candidate's launch */
    CUdeviceptr spacer;   /* the memory of the small kernel between timed launches */
    double spacer_us;
    effort effort;
} device;

enum { MAX_FINDINGS = 2 * MAX_BUFFERS + 1 };

/* Every parameter of those kernels has 8 bytes. */
typedef union kernel_word {
    uint64_t bits;
    double real;
} kernel_word;

/* Everything here lasts until the worker ends. */
bool device_open(device *device, int ordinal, error *error);

bool device_sync(device *device, error *error);

/* A kernel cannot be stopped, only its process. Unless this is called again within `seconds`, the
 * worker ends with TIMEOUT_EXIT_STATUS. 0 turns it off. */
void device_set_alarm(double seconds);

/* Whether the context has survived all that has been launched. */
bool device_is_healthy(device *device, error *error);

/* The rest only queue work. */
bool device_set(device *device, CUdeviceptr memory, int byte, size_t bytes, error *error);
bool device_copy(CUdeviceptr from, CUdeviceptr to, size_t bytes, error *error);

/* Gives a buffer its starting contents. Poison is left to the caller. */
bool device_fill(const buffer_spec *spec, CUdeviceptr memory, data_pass pass, uint64_t seed,
                 error *error);
bool device_convert(CUdeviceptr from, tune_dtype from_type, CUdeviceptr to, tune_dtype to_type,
                    int64_t count, error *error);
bool device_upload(const void *from, tune_dtype from_type, CUdeviceptr to, tune_dtype to_type,
                   int64_t count, error *error);

/* The same for `extents` planes, rows and columns. */
typedef struct box {
    CUdeviceptr start;
    tune_dtype type;
    int64_t plane_stride, row_stride;
} box;
bool device_convert_box(box from, box to, const int64_t extents[3], error *error);

/* What an output must hold, laid out as the output is. */
typedef struct expected {
    CUdeviceptr values; /* 0 for an input, or without a reference */
    tune_dtype type;
} expected;

/* These add to the findings in a slot. `bytes` is a multiple of 8. */
bool device_clear_findings(device *device, error *error);
bool device_checksum(device *device, CUdeviceptr memory, size_t bytes, int slot, error *error);
bool device_compare(device *device, CUdeviceptr actual, tune_dtype type, expected expected,
                    int64_t count, tolerance tolerance, int slot, error *error);

/* These wait. */
bool device_read_findings(device *device, findings found[MAX_FINDINGS], error *error);
bool device_read(device *device, CUdeviceptr memory, void *host, size_t bytes, error *error);

/* The largest step of the clock that one thread sees while it watches for `span_ns`. */
bool device_longest_gap(device *device, uint64_t span_ns, uint64_t *gap_ns, error *error);
