/* A plan as JSON, for people and programs that study an exported kernel. */
#pragma once

#include "tuner/base/json.h"

/* Takes a plan's text that plan_parse accepts. An integer that depends on a launch-time size is a
 * string with its expression. */
json_t *plan_to_json(const char *plan);
