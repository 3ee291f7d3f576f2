/* Results, as text or as JSON. */
#pragma once

#include "tuner/report/figures.h"
#include "tuner/run/result.h"

void summary_write(const result *result, text *out);
json_t *summary_json(const result *result);

/* A stored winner, with the same fields as a result where they apply. */
json_t *summary_of_winner(const winner_row *winner);

json_t *problem_to_json(const problem *problem);

/* Its labels, fields and key. */
json_t *summary_of_request(const request *request);

/* Sets "cache" and "timing". */
void summary_put_conditions(json_t *object, conditions conditions);
