#include "tuner/report/summary.h"

#include "tuner/vendor/library.h"

#include "tuner/space/config.h"

#include <math.h>

/* ---- JSON ---- */

json_t *problem_to_json(const problem *problem) {
    json_t *object = json_object();
    for (const field *field = problem->fields; field < problem->fields + problem->count; field++) {
        char text[WORD_SIZE];
        int64_t number;
        field_format(field, text);
        if (problem->operation && field->type == FIELD_WORD && parse_integer(text, &number)) {
            put_integer(object, field->name, number);
        } else if (field->type == FIELD_REAL) {
            put_real(object, field->name, field->real);
        } else if (field->type == FIELD_WORD || field->low != field->high) {
            put_text(object, field->name, text);
        } else if (!field_is_unset(problem, field)) {
            put_integer(object, field->name, field->low);
        }
    }
    return object;
}

static json_t *label(const char *text) { return *text ? json_text(text) : json_null(); }

json_t *summary_of_request(const request *request) {
    return json_pack("{so so so so}", "name", label(request->name), "group", label(request->group),
                     "problem", problem_to_json(&request->problem), "key",
                     json_text(problem_text(&request->problem, PROBLEM_KEY).text));
}

void summary_put_conditions(json_t *object, conditions conditions) {
    put_text(object, "cache", cache_names[conditions.warm]);
    put_text(object, "timing", timing_names[conditions.timing]);
}

static json_t *common_fields(const result *result, const char *gpu_name) {
    static const char *const statuses[] = {"ok", "unverified", "compiled", "no_result"};
    const request *request = result->request;
    json_t *vendor = *result->vendor ? json_pack("{so so}", "name", json_text(result->vendor),
                                                 "time_us", json_figure(result->vendor_us))
                                     : json_null();
    return json_pack("{ss ss so so ss so so so so so so so so so}", "op", request->problem.name,
                     "objective", objective_names[request->problem.for_energy], "name",
                     label(request->name), "group", label(request->group), "status",
                     statuses[result->status], "problem", problem_to_json(&request->problem), "key",
                     json_text(problem_text(&request->problem, PROBLEM_KEY).text), "gpu",
                     json_text(gpu_name), "config",
                     result->config ? config_to_json(result->config) : json_null(), "time_us",
                     json_figure(result->time_us), "vendor", vendor, "speedup",
                     json_figure(result->vendor_us / result->time_us), "floor_us",
                     json_figure(result->floor_us), "rel_error", json_figure(result->rel_error));
}

static const char *vendor_part_of(const result *result) {
    const op *op = op_of(result->request->problem.operation);
    return op && op->vendor ? op->vendor->part : NULL;
}

json_t *summary_json(const result *result) {
    json_t *object = common_fields(result, result->gpu->model.name), *trials = json_object();
    put_real(object, "interval_us", result->interval_us);
    put_real(json_object_get(object, "vendor"), "interval_us", result->vendor_interval_us);
    put_real(object, "tflops",
             result->roofline.flops > 0 ? 1e-6 * result->roofline.flops / result->time_us : NAN);
    put_real(object, "gb_per_s",
             result->roofline.bytes > 0 ? 1e-3 * result->roofline.bytes / result->time_us : NAN);
    if (vendor_part_of(result)) {
        auto_free char *name = formatted("%s_us", vendor_part_of(result));
        put_real(object, name, result->vendor_part_us);
    }
    if (*result->note) put_text(object, "note", result->note);
    if (result->request->problem.for_energy) {
        put_real(object, "energy_j", result->energy_j);
        put_real(object, "energy_interval_j", result->energy_interval_j);
        json_object_set(object, "fastest", result->fastest ? result->fastest : json_null());
    }
    put_flag(object, "disturbed", result->disturbed);
    summary_put_conditions(object, result->conditions);
    if (result->families) json_object_set(object, "families", result->families);
    if (result->cpu) json_object_set(object, "cpu", result->cpu);
    put_flag(object, "stored", result->stored);
    put_real(object, "elapsed_s", result->elapsed_s);
    for (int i = 0; i < OUTCOME_COUNT; i++)
        put_integer(trials, outcome_names[i], result->counts[i]);
    json_object_set_new(object, "trials", trials);
    put_integer(object, "resumed", result->resumed);
    if (result->failure.status != TUNE_OK) put_text(object, "message", result->failure.message);
    return object;
}

json_t *summary_of_winner(const winner_row *winner) {
    request request;
    request_of_winner(winner, &request);
    result result = {.request = &request,
                     .status = winner->verified ? RESULT_OK : RESULT_UNVERIFIED,
                     .config = (char *)winner->config,
                     .time_us = winner->time_us,
                     .vendor_us = winner->vendor_us,
                     .floor_us = winner->floor_us,
                     .rel_error = winner->rel_error};
    copy_text(result.vendor, sizeof result.vendor, winner->vendor);
    json_t *object = common_fields(&result, winner->gpu.name);
    put_text(object, "key", winner->key);
    put_flag(object, "disturbed", winner->disturbed);
    summary_put_conditions(object, conditions_of_text(winner->cache));
    put_text(object, "tuned_at", winner->started);
    json_object_set_new(object, "versions", json_loads(winner->versions, 0, NULL));
    return object;
}

/* ---- Text ---- */

static void add_timing(const result *result, text *out) {
    text_add(out, "  winner  %s\n  time    %s us", result->config,
             figure_time(result->time_us).text);
    if (result->roofline.flops > 0)
        text_add(out, ", %.4g TFLOP/s", 1e-6 * result->roofline.flops / result->time_us);
    if (result->roofline.bytes > 0)
        text_add(out, ", %s GB/s",
                 figure_count(1e-3 * result->roofline.bytes / result->time_us).text);
    if (problem_is_ranged(&result->request->problem))
        text_add(out, " (geometric mean over the range)");
    if (result->request->problem.for_energy)
        text_add(out, "\n  energy  %.4g mJ a call, within %.1f%%", 1e3 * result->energy_j,
                 100 * result->energy_interval_j / result->energy_j);
    if (result->fastest)
        text_add(out, "\n          the winner for time takes %.4g mJ, within %.1f%%, and %s us",
                 1e3 * get_real(result->fastest, "energy_j"),
                 100 * get_real(result->fastest, "energy_interval_j") /
                     get_real(result->fastest, "energy_j"),
                 figure_time(get_real(result->fastest, "time_us")).text);
    if (result->floor_us > 0)
        text_add(out, "\n  floor   %s us; the winner reaches %.0f%% of its speed",
                 figure_time(result->floor_us).text, 100 * result->floor_us / result->time_us);
    if (*result->vendor)
        text_add(out, "\n  vendor  %s %s us; speed-up %s%s", result->vendor,
                 figure_time(result->vendor_us).text,
                 figure_ratio(result->vendor_us / result->time_us).text,
                 result->vendor_us < result->time_us ? ", so the vendor wins" : "");
    if (vendor_part_of(result))
        text_add(out, "\n          %s %s us; speed-up %s", vendor_part_of(result),
                 figure_time(result->vendor_part_us).text,
                 figure_ratio(result->vendor_part_us / result->time_us).text);
    if (result->disturbed) text_add(out, "\n  DOUBT   " DISTURBED_DETAIL);
    if (*result->note) text_add(out, "\n  note    %s", result->note);
    if (result->status == RESULT_UNVERIFIED) {
        text_add(out, "\n  error   UNVERIFIED: the space has no reference\n");
    } else if (isnan(result->rel_error)) {
        text_add(out, "\n  error   within the space's own check\n");
    } else {
        text_add(out, "\n  error   %.1e relative, in L2 norm\n", result->rel_error);
    }
    if (result->stored_config) {
        text_add(out, "  stored  the earlier winner stays, at %s us: %s\n",
                 figure_time(result->stored_us).text, result->stored_config);
    } else if (!result->stored) {
        text_add(out, "  stored  no%s\n",
                 result->failure.status ? "" : ": another run stored a winner meanwhile");
    }
}

static void add_trials(const result *result, text *out) {
    int total = 0;
    for (int i = 0; i < OUTCOME_COUNT; i++) total += result->counts[i];
    if (total + result->resumed == 0) return;
    text_add(out, "  trials  %d in %.1f s", total, result->elapsed_s);
    for (int i = 0, shown = 0; i < OUTCOME_COUNT; i++)
        if (result->counts[i])
            text_add(out, "%s %d %s", shown++ ? "," : ":", result->counts[i],
                     i == OUTCOME_OK && result->status == RESULT_COMPILED ? "compiled"
                                                                          : outcome_names[i]);
    if (result->resumed) text_add(out, "; %d more from earlier runs", result->resumed);
    text_add(out, "\n");
    for (int i = result->status == RESULT_NONE ? OUTCOME_PRUNED : OUTCOME_COMPILE_ERROR;
         i < OUTCOME_COUNT; i++)
        if (result->examples[i])
            text_add(out, "          first %s: %s\n", outcome_names[i], result->examples[i]);
}

void summary_write(const result *result, text *out) {
    const char *name = result->request->name;
    text_add(out, "%s%s%s on %s\n", name, *name ? ": " : "",
             problem_text(&result->request->problem, PROBLEM_KEY).text, result->gpu->model.name);
    if (result->status == RESULT_NONE) {
        text_add(out, "  no result\n");
    } else if (result->status == RESULT_COMPILED) {
        text_add(out, "  dry run: nothing was run, timed or stored\n  first   %s\n",
                 result->config);
    } else {
        add_timing(result, out);
    }
    add_trials(result, out);
}
