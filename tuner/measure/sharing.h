/* Sharing a GPU. Tuners take turns through a lock file. Other programs cannot be held off, only
 * noticed. */
#pragma once

#include "tuner/measure/device.h"

typedef struct sharing {
    int lock;
    double watched_at;
    bool disturbed;
} sharing;

/* The lock is a file in $TUNE_LOCKS or /tmp. It lasts until the worker ends, however that happens.
 */
bool sharing_open(sharing *sharing, const device *device, error *error);

bool sharing_take_turn(const sharing *sharing, error *error);
void sharing_end_turn(const sharing *sharing);

/* Sets `disturbed`, unless that is known from the last `seconds`. The GPU runs programs in slices
 * of time, so a kernel that watches the clock sees it jump while another program has work. */
bool sharing_watch(sharing *sharing, device *device, double seconds, error *error);
