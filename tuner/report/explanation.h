/* The text that `tune explain` prints. */
#ifndef TUNER_REPORT_EXPLANATION_H
#define TUNER_REPORT_EXPLANATION_H

#include "tuner/base/json.h"

/* Each is what the command's --json gives. `second`, which may be NULL, goes beside the first. */
void explanation_print(const json_t *first, const json_t *second);

#endif
