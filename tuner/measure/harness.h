/* A problem's buffers, reference and tolerance, whether they come from a built-in operation or
 * from a user's space. */
#pragma once

#include "tuner/measure/device.h"
#include "tuner/measure/subject.h"

typedef struct harness {
    problem problem; /* with its ranges */
    const op *op;
    message request;        /* holds the data that a user's space gave */
    const json_t *declared; /* inside it */
    subject reference;      /* a user's reference kernel, if it has a plan */
    struct space *space;    /* loaded only if a buffer has a check of its own */
} harness;

/* Takes over the request. Close it after a failure too. */
bool harness_open(harness *harness, message *request, error *error);
void harness_close(harness *harness);

/* False for a user's space whose reference is "none". */
bool harness_has_reference(const harness *harness);

/* Describes the buffers of a point of the problem, and leaves their addresses 0. */
bool harness_operands(const harness *harness, const problem *point, operands *operands,
                      error *error);

/* Fills `expected` for each output, from buffers that have their starting contents. The outputs
 * may be overwritten. A built-in reference has `room` bytes for its copies. */
bool harness_expect(const harness *harness, device *device, const operands *operands, double room,
                    const expected *expected, error *error);

/* Whether it runs on the buffers themselves, and so changes their outputs. */
bool harness_reference_writes(const harness *harness);

bool harness_has_check(const harness *harness, int buffer);

/* Runs the space's own check on an output's values. Fails with the reason that they are wrong, or
 * with the error in the check. */
bool harness_check(const harness *harness, const operands *operands, int buffer, const double *got,
                   const double *expected, error *error);

/* `typical` is the root mean square of the expected values. */
tolerance harness_tolerance(const harness *harness, const operands *operands, int buffer,
                            data_pass pass, double typical);
