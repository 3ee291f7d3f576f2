/* `tune export`: a kernel's CUDA, PTX, cubin, SASS and plan, as files. It needs no GPU. */
#include "db/trials.h"
#include "runtime/lookup.h"
#include "runtime/plan.h"
#include "tuner/base/files.h"
#include "tuner/base/toolkit.h"
#include "tuner/cli/commands.h"
#include "tuner/codegen/compiler.h"
#include "tuner/report/plan_json.h"
#include "tuner/report/summary.h"
#include "tuner/run/history.h"
#include "tuner/space/config.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

enum { PROPOSAL_ATTEMPTS = 100 };

typedef struct choice {
    candidate *candidate;
    const char *origin;
    const instance *instance;
    point point;
    double time_us;
} choice;

/* ---- Choosing ---- */

static bool take_winner(void *choice, const winner_row *winner) {
    ((struct choice *)choice)->candidate = candidate_of_winner(winner);
    return false;
}

static bool choose_stored(target *target, const gpu *gpu, choice *choice, error *error) {
    match match;
    if (!lookup(&target->db, &gpu->model, &target->requests.items[0].problem, true, &match, error))
        return error->status == TUNE_MISS;
    const winner_filter filter = {.id = match.winner, .with_code = true};
    choice->origin = "winner";
    return match.info.match == TUNE_MATCH_NEAREST ||
           database_ok(&target->db, winners_visit(&target->db, &filter, take_winner, choice),
                       error);
}

static bool consider_trial(void *context, const trial_row *trial) {
    choice *choice = context;
    point point;
    if (trial->time_us < choice->time_us && config_find(choice->instance, trial->config, &point) &&
        domain_holds(&choice->instance->domains[point.family], &point)) {
        choice->point = point;
        choice->time_us = trial->time_us;
    }
    return true;
}

/* What a search would try first. */
static bool choose_default(database *db, choice *choice, error *error) {
    const instance *instance = choice->instance;
    search *search = search_create(instance->domains, instance->family_count, STRATEGY_MODEL, 0);
    const bool hinted = history_add_hints(db, instance, search, error);
    proposal proposal = STILL_LOOKING;
    for (int i = 0; i < PROPOSAL_ATTEMPTS && proposal == STILL_LOOKING; i++)
        proposal = search_propose(search, &choice->point);
    search_free(search);
    if (!hinted) return false;
    if (proposal != PROPOSED) instance_explain_empty(instance, error);
    return instance_ok(instance, error) && proposal == PROPOSED;
}

static bool choose_generated(const arguments *arguments, target *target, const gpu *gpu,
                             choice *choice, error *error) {
    const char *config = flag_text(arguments, "config");
    const problem *problem = &target->requests.items[0].problem;
    char key[PROBLEM_TEXT_SIZE];
    problem_format(problem, PROBLEM_KEY, key);
    instance *instance = instance_create(target->space, problem, gpu, error);
    *choice = (struct choice){.instance = instance, .time_us = INFINITY};
    const bool ok =
        instance && (!config || config_fix(instance, config, error)) &&
        database_ok(&target->db,
                    trials_visit(&target->db, &gpu->model, key, "cold", consider_trial, choice),
                    error) &&
        (isfinite(choice->time_us) || choose_default(&target->db, choice, error));
    choice->origin = isfinite(choice->time_us) ? "trial" : "default";
    if (ok)
        choice->candidate = candidate_generate(&instance->families[choice->point.family],
                                               &choice->point, &(digest){0}, error);
    instance_free(instance);
    return choice->candidate;
}

/* ---- Writing ---- */

static bool write_part(const char *folder, const char *name, const void *data, size_t bytes,
                       json_t *files, error *error) {
    char *path = formatted("%s/%s", folder, name);
    const bool ok = file_write(path, data, bytes, error);
    json_array_append_new(files, json_text(path));
    free(path);
    return ok;
}

/* SASS left from an earlier export would pass for this kernel's. */
static bool write_sass(const char *folder, json_t *files, error *error) {
    char *program = toolkit_program("nvdisasm"), *cubin = formatted("%s/kernel.cubin", folder);
    char *sass = formatted("%s/kernel.sass", folder);
    char *const words[] = {program, "--print-code", cubin, NULL};
    const bool ok =
        program ? program_run(words, sass, error)
                : fail(error, TUNE_NO_DRIVER,
                       "all but kernel.sass is in %s; that needs nvdisasm, which "
                       "comes with the CUDA toolkit and with `pip install nvidia-cuda-nvdisasm`",
                       folder);
    if (!ok) unlink(sass);
    json_array_append_new(files, json_text(sass));
    free(program);
    free(cubin);
    free(sass);
    return ok;
}

static bool write_files(const char *folder, const candidate *candidate, json_t *summary,
                        error *error) {
    json_t *document = json_copy(summary), *files = json_array();
    json_object_set(document, "compiler", candidate->recipe);
    json_object_set(document, "kernels", candidate->kernels);
    json_object_update_new(document, plan_to_json(candidate->plan));
    json_object_set_new(summary, "files", files);
    char *dumped = json_dumps(document, JSON_INDENT(2)), *plan = formatted("%s\n", dumped);
    const bool ok =
        write_part(folder, "kernel.cu", candidate->source.code.data, candidate->source.code.length,
                   files, error) &&
        write_part(folder, "kernel.ptx", candidate->ptx, strlen(candidate->ptx), files, error) &&
        write_part(folder, "kernel.cubin", candidate->cubin.data, candidate->cubin.length, files,
                   error) &&
        write_part(folder, "plan.json", plan, strlen(plan), files, error) &&
        write_sass(folder, files, error);
    free(plan);
    free(dumped);
    json_decref(document);
    return ok;
}

static bool build(const arguments *arguments, candidate *candidate, error *error) {
    double limit_s = USUAL_COMPILE_TIMEOUT_S;
    plan *plan = plan_parse(candidate->plan, error);
    plan_free(plan);
    if (!plan || !flag_seconds(arguments, "compile-timeout", &limit_s, error) ||
        !compiler_supports(get_text(candidate->recipe, "arch"), error))
        return false;
    pool *pool = pool_create(1, limit_s);
    candidate->wants_ptx = true;
    const bool ok = pool_build(pool, candidate, error);
    pool_free(pool);
    return ok;
}

static bool export(const arguments *arguments, const problem *problem, const choice *choice,
                   error *error) {
    const char *folder = flag_text(arguments, "out") ? flag_text(arguments, "out") : "kernel";
    const candidate *candidate = choice->candidate;
    json_t *summary =
        json_pack("{ss so so ss}", "op", problem->name, "problem", problem_to_json(problem),
                  "config", config_to_json(candidate->config), "origin", choice->origin);
    const bool ok = write_files(folder, candidate, summary, error);
    if (ok && flag_text(arguments, "json")) {
        json_print(json_incref(summary));
    } else if (ok) {
        printf("%s for %s: %s\nWrote kernel.cu, kernel.ptx, kernel.cubin, kernel.sass and "
               "plan.json to %s\n",
               *choice->origin == 'w'   ? "The stored winner"
               : *choice->origin == 't' ? "The fastest such trial"
                                        : "An untuned candidate",
               get_text(candidate->recipe, "arch"), candidate->config, folder);
    }
    json_decref(summary);
    return ok;
}

bool run_export(const arguments *arguments, target *target, error *error) {
    static const char *const formats[] = {"files", "c", NULL};
    int as_c = 0;
    if (!flag_choice(arguments, "format", formats, &as_c, error)) return false;
    if (as_c) return run_export_c(arguments, target, error);
    if (target->requests.count != 1)
        return refuse(
            error,
            "name an operation and one problem, as in `tune export gemm`; or use --format c");
    gpu gpu;
    choice choice = {0};
    const bool ok =
        target_gpu(arguments, target, &gpu, error) &&
        (flag_text(arguments, "config") || choose_stored(target, &gpu, &choice, error)) &&
        (choice.candidate || choose_generated(arguments, target, &gpu, &choice, error)) &&
        build(arguments, choice.candidate, error) &&
        export(arguments, &target->requests.items[0].problem, &choice, error);
    candidate_free(choice.candidate);
    return ok;
}
