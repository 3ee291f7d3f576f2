/* A table of results, with the geometric mean of each group's speed-ups. */
#pragma once

#include "tuner/base/json.h"
#include "tuner/report/figures.h"

/* `results` is an array of what summary_json makes. */
void overview_print(const json_t *results, table_format format);

/* For results that have `families`: each family's time, and its share of the vendor's speed, or
 * with no vendor of the floor's. */
void overview_print_ladders(const json_t *results, table_format format);
