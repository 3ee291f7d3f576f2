#include "tuner/run/conditions.h"

#include "db/trials.h"

#include <string.h>

const char *const cache_names[] = {"cold", "warm", NULL};
const char *const timing_names[] = {"interleaved", "chained", NULL};

const char *const objective_names[] = {"time", "energy", NULL};

const char *conditions_text(conditions conditions) {
    static const char *const interleaved[] = {"cold interleaved", "warm interleaved"};
    return (conditions.chained ? cache_names : interleaved)[conditions.warm];
}

conditions conditions_of_text(const char *text) {
    return (conditions){.warm = strstr(text, cache_names[true]),
                        .chained = !strstr(text, timing_names[false])};
}

static bool find_any(database *db, const gpu_model *gpu, const char *key, conditions conditions,
                     bool *found, error *error) {
    auto_cursor trials = trials_select(db, gpu, key, conditions_text(conditions), error);
    *found = cursor_next(&trials);
    return trials.ok;
}

bool conditions_follow_trials(database *db, const gpu_model *gpu, const char *key,
                              conditions *conditions, error *error) {
    const struct conditions chained = {conditions->warm, true};
    bool found;
    if (!find_any(db, gpu, key, *conditions, &found, error)) return false;
    return found || conditions->chained ||
           find_any(db, gpu, key, chained, &conditions->chained, error);
}
