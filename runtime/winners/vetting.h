/* Judges a small buffer's values on the host before a launch. The process keeps copies of those
 * that it has seen lately, so only the first launch with a buffer waits for the GPU. */
#pragma once

#include "runtime/ops/operation.h"

/* `address` is 0 for the buffer that the library makes. A buffer is known by its `stamp`, or if
 * that is 0 by its address. One that is new during a capture cannot be read, and passes. */
bool vet_buffer(const stock_buffer *stock, int64_t varying, uint64_t address, uint64_t stamp,
                tune_stream stream, error *error);
