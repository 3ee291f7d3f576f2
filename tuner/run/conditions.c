#include "tuner/run/conditions.h"

#include "db/trials.h"

#include <string.h>

const char *const cache_names[] = {"cold", "warm", NULL};
const char *const timing_names[] = {"interleaved", "chained", "brief", NULL};

const char *const objective_names[] = {"time", "energy", NULL};

const char *conditions_text(conditions conditions) {
    static const char *const texts[][2] = {
        {"cold interleaved", "warm interleaved"}, {"cold", "warm"}, {"cold brief", "warm brief"}};
    return texts[conditions.timing][conditions.warm];
}

conditions conditions_of_text(const char *text) {
    conditions found = {strstr(text, cache_names[true]), TIMING_CHAINED};
    for (timing each = 0; timing_names[each]; each++)
        if (strstr(text, timing_names[each])) found.timing = each;
    return found;
}

static bool find_any(database *db, const gpu_model *gpu, const char *key, conditions conditions,
                     bool *found, error *error) {
    auto_cursor trials = trials_select(db, gpu, key, conditions_text(conditions), error);
    *found = cursor_next(&trials);
    return trials.ok;
}

bool conditions_follow_trials(database *db, const gpu_model *gpu, const char *key,
                              conditions *conditions, error *error) {
    const struct conditions chained = {conditions->warm, TIMING_CHAINED};
    bool found;
    if (!find_any(db, gpu, key, *conditions, &found, error)) return false;
    if (found || conditions->timing == TIMING_CHAINED) return true;
    if (!find_any(db, gpu, key, chained, &found, error)) return false;
    if (found) *conditions = chained;
    return true;
}
