/* Device memory between unmapped pages, where a stray access faults. An ordinary allocation has
 * neighbours and slack that hide one. */
#pragma once

#include "tuner/measure/device.h"

typedef struct guarded {
    CUdeviceptr start; /* of the mapped pages */
    size_t bytes, page_bytes;
    bool mapped, usable; /* they differ only after a failure */
} guarded;

typedef enum placement {
    AT_END,   /* against the page after */
    AT_START, /* against the page before */
    IN_MIDDLE /* with slack on both sides and 256-byte alignment, as a library may expect */
} placement;

/* Has room for `bytes` in that placement, with any contents. Free it after a failure too. */
bool guarded_create(const device *device, size_t bytes, placement placement, guarded *memory,
                    error *error);
void guarded_free(guarded *memory);

CUdeviceptr guarded_place(const guarded *memory, size_t bytes, size_t alignment,
                          placement placement);
