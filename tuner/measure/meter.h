/* Measures energy with NVML's counter, which covers the whole board. It changes no setting. */
#pragma once

#include "tuner/measure/stopwatch.h"

/* Says why if the counter cannot be read. It lasts until the worker ends. */
bool meter_open(const device *device, error *error);

/* Runs the stopwatch's graph without a break for about a third of a second. A launch's energy is
 * the power in that time, times the launch's own time. */
bool meter_measure(device *device, stopwatch *watch, double *joules, error *error);
