/* Timing calls in the command's own Python, since PyTorch's speed depends on its version and on the
 * libraries beside it. The other end is the package's _timer.py.
 *
 * A request is a hook's description, with the `device`, and with `sizes` to change if there are
 * any. The reply describes the call as it was made. It adds `pytorch_us` and `pytorch_host_us`; and
 * if there is a winner, its `fingerprint`, `tune_us`, `tune_host_us` and whether it `agrees`. Or it
 * has a `failure`, and whether that is `out_of_memory`. */
#pragma once

#include "tuner/base/json.h"
#include "tuner/base/process.h"

#include <stdio.h>

/* Start from zero, with the first three set. */
typedef struct timer {
    const json_t *python; /* as its process recorded it */
    const char *db;
    int device;
    helper helper;
    FILE *replies;
    bool has_current_winners; /* clear it after tuning */
} timer;

/* Importing PyTorch takes seconds, so this does not wait. */
bool timer_start(timer *timer, error *error);

/* `sizes` may be NULL. A call that fails has a reply too; NULL means that the timer has broken. */
json_t *timer_ask(timer *timer, const json_t *call, json_t *sizes, error *error);

/* Has it give its GPU memory back. */
void timer_rest(timer *timer);

void timer_stop(timer *timer);
