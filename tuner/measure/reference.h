/* The outputs that a built-in operation must give, in f64: from the vendor's library, which is
 * fast, or from the operation's reference.cu, which is its definition. */
#pragma once

#include "tuner/measure/device.h"
#include "tuner/measure/subject.h"

/* Fills `expected` for each output, from buffers that have their starting contents. The vendor
 * works on f64 copies, of at most `room` bytes at a time. Unless `plain` asks for it, reference.cu
 * runs only where the vendor has nothing, or the problem cannot be cut so small. */
bool reference_expect(device *device, const operands *operands, bool plain, double room,
                      const expected *expected, error *error);

/* Fills `expected` with what each output holds now. */
bool expect_as_they_are(const operands *operands, const expected *expected, error *error);

/* Why reference.cu has stood in for the vendor since the last call, or "". */
const char *reference_take_note(void);

/* The names that templates/measure/worker.cu reads. `operation` is NULL for the checks. */
json_t *reference_template_names(const char *file, const operation *operation);
