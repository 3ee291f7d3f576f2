/* `tune explain`: gathers what is known about a candidate, as docs/studying.md lists it. */
#include "tuner/cli/choice.h"
#include "tuner/cli/commands.h"
#include "tuner/codegen/disassembly.h"
#include "tuner/codegen/resources.h"
#include "tuner/report/explanation.h"
#include "tuner/report/influence.h"
#include "tuner/report/sass.h"
#include "tuner/space/config.h"

static json_t *describe_rate(double amount, double peak, double time_us, double unit) {
    const double rate = 1e6 * amount / time_us;
    return rate > 0 ? json_pack("{sf so so}", "achieved", rate / unit, "ceiling",
                                json_figure(peak / unit), "share", json_figure(rate / peak))
                    : json_null();
}

/* The mean over a range is mostly of sizes that launching binds. So its rates say nothing of the
 * ceilings, and only the floor, which counts the launch, is a fair measure. */
static void add_speed(json_t *explanation, const choice *choice) {
    const bool ranged = problem_is_ranged(&choice->problem);
    const roofline *roof = ranged ? &(roofline){0} : &choice->roofline;
    const double time_us = choice->time_us;
    const double memory_s = roof->bytes / roof->peak_bytes,
                 arithmetic_s = roof->flops / roof->peak_flops;
    put_real(explanation, "time_us", time_us);
    put_flag(explanation, "ranged", ranged);
    put_real(explanation, "floor_us", choice->floor_us);
    json_object_set_new(explanation, "tflops",
                        describe_rate(roof->flops, roof->peak_flops, time_us, 1e12));
    json_object_set_new(explanation, "gb_per_s",
                        describe_rate(roof->bytes, roof->peak_bytes, time_us, 1e9));
    json_object_set_new(explanation, "bound_by",
                        memory_s + arithmetic_s > 0
                            ? json_string(memory_s > arithmetic_s ? "memory" : "arithmetic")
                            : json_null());
}

/* Without SASS the rest is still worth having. */
static void add_code(json_t *launches, const candidate *candidate) {
    error reason;
    auto_free char *sass = disassemble(candidate, &reason);
    if (!sass) fprintf(stderr, "tune: %s\n", reason.message);
    FOR_ELEMENTS(launch, launches)
        json_object_set_new(launch, "sass",
                            sass ? sass_describe(sass, get_text(launch, "entry")) : json_null());
}

static json_t *describe(database *db, const gpu *gpu, const choice *choice, error *error) {
    const candidate *candidate = choice->candidate;
    const problem_words key = problem_text(&choice->problem, PROBLEM_KEY);
    json_t *launches = resources_describe(candidate, gpu, error);
    json_t *parameters =
        launches ? influence_describe(db, &gpu->model, key.text,
                                      conditions_text(choice->conditions), candidate->config, error)
                 : NULL;
    if (!parameters) {
        json_decref(launches);
        return NULL;
    }
    add_code(launches, candidate);
    json_t *explanation = json_pack("{so so ss so so so}", "key", json_text(key.text), "gpu",
                                    json_text(gpu->model.name), "origin", choice->origin, "config",
                                    config_to_json(candidate->config), "launches", launches,
                                    "parameters", parameters);
    add_speed(explanation, choice);
    return explanation;
}

static bool explain(const arguments *arguments, target *target, const gpu *gpu, const char *config,
                    json_t *explanations, error *error) {
    choice choice;
    json_t *explanation = choose_candidate(arguments, target, gpu, config, &choice, error)
                              ? describe(&target->db, gpu, &choice, error)
                              : NULL;
    candidate_free(choice.candidate);
    return explanation && json_array_append_new(explanations, explanation) == 0;
}

bool run_explain(const arguments *arguments, target *target, error *error) {
    const char *against = flag_text(arguments, "against");
    json_auto_t *explanations = json_array();
    gpu gpu;
    const bool ok =
        target_gpu(arguments, target, &gpu, error) &&
        explain(arguments, target, &gpu, flag_text(arguments, "config"), explanations, error) &&
        (!against || explain(arguments, target, &gpu, against, explanations, error));
    for (size_t i = 0; ok && flag_text(arguments, "json") && i < json_array_size(explanations); i++)
        json_print(json_incref(json_array_get(explanations, i)));
    if (ok && !flag_text(arguments, "json"))
        explanation_print(json_array_get(explanations, 0), json_array_get(explanations, 1));
    return ok;
}
