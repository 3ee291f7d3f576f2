#include "tuner/export/trial_export.h"

#include "tuner/base/csv.h"
#include "tuner/measure/outcome.h"
#include "tuner/space/config.h"

#include <math.h>

/* Times are in milliseconds. Kernel Tuner calls compilation_time "compilation", so both are there.
 */
static void collect(json_t *by_config, const trial_row *trial) {
    static const char *const invalidities[] = {"correct", "constraints", "compile",    "runtime",
                                               "runtime", "timeout",     "correctness"};
    const bool timed = !isnan(trial->time_us);
    const int outcome =
        timed ? OUTCOME_OK : max_int(word_index(outcome_names, trial->outcome), OUTCOME_PRUNED);
    json_t *runtimes = timed ? json_pack("[f]", 1e-3 * trial->time_us) : json_array();
    json_t *measurements = timed ? json_pack("[{ss sf ss}]", "name", "time", "value",
                                             1e-3 * trial->time_us, "unit", "ms")
                                 : json_array();
    json_t *times =
        json_pack("{sf sf so sf sf sf}", "compilation_time", 1e3 * trial->compile_s, "compilation",
                  1e3 * trial->compile_s, "runtimes", runtimes, "framework", 0.0,
                  "search_algorithm", 1e3 * trial->search_s, "validation", 1e3 * trial->verify_s);
    json_object_set_new_nocheck(
        by_config, trial->config,
        json_pack("{so so so ss si so s[s]}", "timestamp", json_text(trial->started),
                  "configuration", config_to_json(trial->config), "times", times, "invalidity",
                  invalidities[outcome], "correctness", (int)timed, "measurements", measurements,
                  "objectives", "time"));
}

json_t *trials_collect(database *db, const gpu_model *gpu, const char *key, const char *cache,
                       error *error) {
    json_auto_t *by_config = json_object(), *results = json_array();
    auto_cursor trials = trials_select(db, gpu, key, cache, error);
    for (trial_row trial; trials_next(&trials, &trial);) collect(by_config, &trial);
    if (!trials.ok) return NULL;
    FOR_MEMBERS(config, result, by_config) json_array_append(results, result);
    if (json_array_size(results) > 0) return json_incref(results);
    error_set(error, TUNE_MISS, "%s has no trials of %s on %s with a %s cache", db->path, key,
              gpu->name, cache);
    return NULL;
}

void trials_write_t4(FILE *out, json_t *results, const gpu_model *gpu, const char *key) {
    json_auto_t *document =
        json_pack("{ss s{ss ss so so} sO}", "schema_version", "1.0.0", "metadata", "timeunit",
                  "milliseconds", "tuner", "tune " TUNE_VERSION, "gpu", json_text(gpu->name),
                  "problem", json_text(key), "results", results);
    json_dumpf(document, out, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
    fputc('\n', out);
}

static void write_value(FILE *out, const json_t *value) {
    char number[NUMBER_SIZE] = "",
         *other = value && !json_is_string(value) ? json_line(value) : NULL;
    if (json_is_real(value)) format_real(json_real_value(value), number);
    if (value) csv_write_cell(out, *number ? number : other ? other : json_string_value(value));
    fputc(',', out);
    free(other);
}

void trials_write_csv(FILE *out, const json_t *results) {
    json_auto_t *columns = json_object();
    FOR_ELEMENTS(result, results)
        json_object_update(columns, json_object_get(result, "configuration"));
    FOR_MEMBERS(name, unused, columns) fprintf(out, "%s,", name);
    fputs("time_ms\n", out);
    FOR_ELEMENTS(result, results) {
        FOR_MEMBERS(name, unused, columns)
            write_value(out, json_object_get(json_object_get(result, "configuration"), name));
        const double time_ms =
            get_real(json_array_get(json_object_get(result, "measurements"), 0), "value");
        if (!isnan(time_ms)) fprintf(out, "%.6g", time_ms);
        fputc('\n', out);
    }
}
