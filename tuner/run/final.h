/* The final round. A search's own minimum is biased low and clocks drift, so the figures that are
 * reported come from a separate round in which the best candidates, the stored winner and the
 * vendor take turns. The fastest must then pass the stricter checks before it is stored. */
#pragma once

#include "tuner/run/pump.h"
#include "tuner/run/result.h"

/* Fills in the result, or leaves its status alone if no kernel is left standing. */
void final_round(pump *pump, double seconds, result *result);
