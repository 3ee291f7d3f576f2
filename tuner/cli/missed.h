/* Turns what programs have recorded (runtime/winners/record.h) into problems to tune. */
#pragma once

#include "tuner/cli/shapes.h"

/* Adds requests, most often missed first, with sizes that vary folded into a few ranges. Problems
 * that have a winner by now are left out. With a `space`, it takes that space's problems alone;
 * otherwise those of the built-in operations. */
bool missed_read(const char *path, database *db, const gpu_model *gpu, const space *space,
                 request_list *requests, error *error);
