/* Runs the vendor's f64 reference a slab at a time, since f64 copies of a whole problem take up to
 * eight times its memory. A slab is a smaller problem, cut along the operation's `separable` sizes.
 */
#pragma once

#include "tuner/measure/device.h"
#include "tuner/measure/subject.h"

/* Writes each output's elements to `expected`. Fails with TUNE_MISS if no slab fits `room` bytes,
 * or the library has nothing for it. */
bool slabs_compute(device *device, const vendor_library *vendor, const operands *operands,
                   double room, const expected *expected, error *error);
