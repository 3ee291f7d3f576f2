#include "tuner/export/trial_export.h"

#include "tuner/base/csv.h"
#include "tuner/measure/outcome.h"
#include "tuner/space/config.h"

#include <math.h>

/* Times are in milliseconds. Kernel Tuner calls compilation_time "compilation", so both are there.
 */
static json_t *as_t4(const trial_row *trial) {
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
    return json_pack("{so so so ss si so s[s]}", "timestamp", json_text(trial->started),
                     "configuration", config_to_json(trial->config), "times", times, "invalidity",
                     invalidities[outcome], "correctness", (int)timed, "measurements", measurements,
                     "objectives", "time");
}

static cursor select_chosen(const trial_choice *choice, error *error) {
    return trials_select_by_config(choice->db, &choice->gpu, choice->key,
                                   conditions_text(choice->conditions), error);
}

static bool refuse_none(const trial_choice *choice, error *error) {
    return fail(error, TUNE_MISS, "%s has no trials of %s on %s with a %s cache and %s timing",
                choice->db->path, choice->key, choice->gpu.name,
                cache_names[choice->conditions.warm], timing_names[choice->conditions.timing]);
}

bool trials_write_t4(const trial_choice *choice, FILE *out, error *error) {
    json_auto_t *metadata =
        json_pack("{ss ss so so}", "timeunit", "milliseconds", "tuner", "tune " TUNE_VERSION, "gpu",
                  json_text(choice->gpu.name), "problem", json_text(choice->key));
    fputs("{\"schema_version\": \"1.0.0\", \"metadata\": ", out);
    json_dumpf(metadata, out, 0);
    fputs(", \"results\": [", out);
    auto_cursor trials = select_chosen(choice, error);
    int count = 0;
    for (trial_row trial; trials_next(&trials, &trial); count++) {
        json_auto_t *result = as_t4(&trial);
        fputs(count ? ",\n" : "\n", out);
        json_dumpf(result, out, JSON_REAL_PRECISION(9));
    }
    fputs("\n]}\n", out);
    return trials.ok && (count > 0 || refuse_none(choice, error));
}

static void write_value(FILE *out, const json_t *value) {
    char number[NUMBER_SIZE] = "",
         *other = value && !json_is_string(value) ? json_line(value) : NULL;
    if (json_is_real(value)) format_real(json_real_value(value), number);
    if (value) csv_write_cell(out, *number ? number : other ? other : json_string_value(value));
    fputc(',', out);
    free(other);
}

/* The first pass finds the columns. */
bool trials_write_csv(const trial_choice *choice, FILE *out, error *error) {
    json_auto_t *columns = json_object();
    auto_cursor first = select_chosen(choice, error);
    for (trial_row trial; trials_next(&first, &trial);)
        json_object_update_new(columns, config_to_json(trial.config));
    if (!first.ok) return false;
    if (json_object_size(columns) == 0) return refuse_none(choice, error);
    FOR_MEMBERS(name, unused, columns) fprintf(out, "%s,", name);
    fputs("time_ms\n", out);

    auto_cursor second = select_chosen(choice, error);
    for (trial_row trial; trials_next(&second, &trial);) {
        json_auto_t *config = config_to_json(trial.config);
        FOR_MEMBERS(name, unused, columns) write_value(out, json_object_get(config, name));
        if (!isnan(trial.time_us)) fprintf(out, "%.6g", 1e-3 * trial.time_us);
        fputc('\n', out);
    }
    return second.ok;
}
