/* Hands problems to a fleet's members as they come free, and stores what they find. */
#pragma once

#include "tuner/fleet/fleet.h"
#include "tuner/run/session.h"

/* Takes over what summary_json has made; `words` is from summary_write. */
typedef void result_taker(void *context, json_t *result, const char *words);

/* A member that dies or has no working GPU leaves, and another gets its problem. Bad input, a bad
 * database, or the loss of them all ends the run. */
bool lead_fleet(fleet *fleet, database *db, const request *requests, int count, result_taker *take,
                void *context, error *error);
