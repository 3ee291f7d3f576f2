/* The text that `tune explain` prints. */
#pragma once

#include "tuner/base/json.h"

/* Each is what the command's --json gives. `second`, which may be NULL, goes beside the first. */
void explanation_print(const json_t *first, const json_t *second);
