#include "tuner/report/influence.h"

#include "db/trials.h"
#include "tuner/space/config.h"

#include <math.h>
#include <string.h>

typedef struct sample {
    json_t *config;
    double log_time;
    int differences; /* from the candidate */
} sample;

typedef struct evidence {
    json_t *config; /* the candidate's */
    LIST(sample) samples;
    double mean, squares, own;
} evidence;

/* The trials that have one value of a parameter. */
typedef struct level {
    json_t *value;
    int count;
    double sum, best, alone;
} level;

typedef LIST(level) level_list;

static void add_sample(evidence *evidence, const trial_row *trial) {
    if (!(trial->time_us > 0) || strcmp(trial->family, get_text(evidence->config, "family")) != 0)
        return;
    sample added = {config_to_json(trial->config), log(trial->time_us), 0};
    FOR_MEMBERS(name, value, evidence->config)
        added.differences += !json_equal(value, json_object_get(added.config, name));
    LIST_ADD(evidence->samples, added);
}

static void summarise_evidence(evidence *evidence) {
    const sample *samples = evidence->samples.items;
    const int count = evidence->samples.count;
    double best = INFINITY, own = NAN;
    for (int i = 0; i < count; i++) evidence->mean += samples[i].log_time / count;
    for (int i = 0; i < count; i++) {
        evidence->squares += pow(samples[i].log_time - evidence->mean, 2);
        best = fmin(best, samples[i].log_time);
        if (samples[i].differences == 0) own = samples[i].log_time;
    }
    evidence->own = isnan(own) ? best : own;
}

static level_list levels_of(const evidence *evidence, const char *name) {
    level_list levels = {0};
    for (int i = 0; i < evidence->samples.count; i++) {
        const sample *sample = &evidence->samples.items[i];
        json_t *value = json_object_get(sample->config, name);
        int at = 0;
        if (!value) continue;
        while (at < levels.count && !json_equal(levels.items[at].value, value)) at++;
        if (at == levels.count) LIST_ADD(levels, (level){value, 0, 0, INFINITY, NAN});
        level *level = &levels.items[at];
        level->count++;
        level->sum += sample->log_time;
        level->best = fmin(level->best, sample->log_time);
        if (sample->differences == 1) level->alone = sample->log_time;
    }
    return levels;
}

/* Epsilon squared, which takes off what so many levels would explain by chance. */
static double share_explained(const evidence *evidence, const level_list *levels) {
    const int count = evidence->samples.count;
    double between = 0;
    for (int i = 0; i < levels->count; i++)
        between += levels->items[i].count *
                   pow(levels->items[i].sum / levels->items[i].count - evidence->mean, 2);
    if (!(evidence->squares > 0)) return 0;
    const double chance = count > levels->count ? (evidence->squares - between) *
                                                      (levels->count - 1) / (count - levels->count)
                                                : 0;
    return fmax(0, (between - chance) / evidence->squares);
}

static bool is_neighbour(const level_list *levels, const json_t *value, const json_t *own) {
    const double here = json_number_value(own), there = json_number_value(value);
    for (int i = 0; json_is_number(own) && i < levels->count; i++) {
        const double other = json_number_value(levels->items[i].value);
        if ((other - here) * (other - there) < 0) return false;
    }
    return !json_equal(value, own);
}

static int smallest_first(const void *left, const void *right) {
    const double a = json_number_value(((const level *)left)->value),
                 b = json_number_value(((const level *)right)->value);
    return (a > b) - (a < b);
}

static void add_parameter(const evidence *evidence, const char *name, json_t *own,
                          json_t *parameters) {
    auto_free level_list levels = levels_of(evidence, name);
    if (levels.count > 1) {
        json_t *neighbours = json_array();
        qsort(levels.items, (size_t)levels.count, sizeof(level), smallest_first);
        for (const level *each = levels.items; each < levels.items + levels.count; each++)
            if (is_neighbour(&levels, each->value, own))
                json_array_append_new(
                    neighbours,
                    json_pack("{sO sf sb}", "value", each->value, "ratio",
                              exp((isnan(each->alone) ? each->best : each->alone) - evidence->own),
                              "alone", !isnan(each->alone)));
        const double share = share_explained(evidence, &levels);
        size_t place = 0;
        while (get_real(json_array_get(parameters, place), "share") >= share) place++;
        json_array_insert_new(parameters, place,
                              json_pack("{ss sO sf si so}", "name", name, "value", own, "share",
                                        share, "trials", evidence->samples.count, "neighbours",
                                        neighbours));
    }
}

json_t *influence_describe(database *db, const gpu_model *gpu, const char *key, const char *cache,
                           const char *config, error *error) {
    evidence evidence = {.config = config_to_json(config)};
    auto_cursor trials = trials_select(db, gpu, key, cache, error);
    for (trial_row trial; trials_next(&trials, &trial);) add_sample(&evidence, &trial);
    json_t *parameters = trials.ok ? json_array() : NULL;
    summarise_evidence(&evidence);
    FOR_MEMBERS(name, value, evidence.config)
        if (parameters) add_parameter(&evidence, name, value, parameters);
    for (int i = 0; i < evidence.samples.count; i++) json_decref(evidence.samples.items[i].config);
    free(evidence.samples.items);
    json_decref(evidence.config);
    return parameters;
}
