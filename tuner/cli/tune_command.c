/* `tune OP` and `tune compare`: the two commands that use the GPU. */
#include "runtime/lookup.h"
#include "tuner/cli/commands.h"
#include "tuner/report/progress.h"
#include "tuner/report/summary.h"
#include "tuner/run/tuning.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { DRY_RUN_TRIALS = 8 };

const char *const cache_names[] = {"cold", "warm", NULL};

static bool read_settings(const arguments *arguments, settings *settings, error *error) {
    const bool dry_run = flag_text(arguments, "dry-run");
    int strategy = STRATEGY_MODEL, warm = 0, seed = 0;
    *settings = (struct settings){.config = flag_text(arguments, "config"),
                                  .jobs = max_int(processor_count() - !dry_run, 1),
                                  .budget_s = 10,
                                  .timeout_s = 5,
                                  .compile_timeout_s = USUAL_COMPILE_TIMEOUT_S,
                                  .priors = !flag_text(arguments, "no-priors"),
                                  .resume = !flag_text(arguments, "no-resume") && !dry_run,
                                  .dry_run = dry_run,
                                  .compare_only = arguments->command == COMMAND_COMPARE};
    if (dry_run && !flag_text(arguments, "budget") && !flag_text(arguments, "strategy"))
        settings->max_trials = DRY_RUN_TRIALS;
    const bool ok =
        flag_choice(arguments, "strategy", strategy_names, &strategy, error) &&
        flag_choice(arguments, "cache", cache_names, &warm, error) &&
        flag_integer(arguments, "seed", 0, INT32_MAX, &seed, error) &&
        flag_integer(arguments, "max-trials", 1, INT32_MAX, &settings->max_trials, error) &&
        flag_integer(arguments, "jobs", 1, 512, &settings->jobs, error) &&
        flag_device(arguments, &settings->device, error);
    /* A count of trials, or a request for all of them, is not cut short by the usual budget. */
    if (settings->max_trials > 0 || strategy == STRATEGY_EXHAUSTIVE) settings->budget_s = INFINITY;
    settings->strategy = (enum strategy)strategy;
    settings->warm = warm;
    settings->seed = seed;
    return ok && flag_seconds(arguments, "budget", &settings->budget_s, error) &&
           flag_seconds(arguments, "timeout", &settings->timeout_s, error) &&
           flag_seconds(arguments, "compile-timeout", &settings->compile_timeout_s, error) &&
           (dry_run || !flag_text(arguments, "arch") ||
            refuse(error, "--arch goes with --dry-run; a real run compiles for its own GPU"));
}

typedef struct console {
    bool json, table_only;
    progress progress;
    overview overview;
    int heard, without_result;
} console;

static void show_progress(void *console, const job *job) {
    progress_show(&((struct console *)console)->progress, job);
}

static void show_result(void *context, const result *result) {
    console *console = context;
    progress_clear(&console->progress);
    if (console->json) {
        json_print(summary_json(result));
    } else if (!console->table_only) {
        if (console->heard > 0) putchar('\n');
        summary_print(result);
    }
    if (result->status == RESULT_NONE) fprintf(stderr, "tune: %s\n", result->failure.message);
    if (result->status != RESULT_COMPILED) overview_add(&console->overview, result);
    console->heard++;
    console->without_result += result->status == RESULT_NONE;
}

bool run_tune(const arguments *arguments, target *target, error *error) {
    session session = {.space = target->space, .db = &target->db};
    console console = {.json = flag_text(arguments, "json"),
                       .table_only = arguments->command == COMMAND_COMPARE};
    const audience audience = {show_progress, show_result, &console};
    const bool ok =
        read_settings(arguments, &session.settings, error) &&
        (!session.settings.dry_run || target_gpu(arguments, target, &session.gpu, error)) &&
        session_open(&session, error) &&
        tune_requests(&session, target->requests.items, target->requests.count, arguments->started,
                      &audience, error);
    progress_clear(&console.progress);
    const bool wants_overview =
        !console.json && (console.table_only || (console.heard > 1 && !session.settings.dry_run));
    if (wants_overview && !console.table_only) putchar('\n');
    overview_finish(&console.overview, wants_overview);
    session_close(&session);
    return ok && (console.without_result == 0 || fail(error, TUNE_MISS, "%s", ""));
}

typedef struct gathering {
    gpu_model gpu;
    request_list *requests;
} gathering;

static bool gather_winner(void *context, const winner_row *winner) {
    gathering *gathering = context;
    request request = {0};
    error unreadable; /* a later release may have stored fields that this one does not know */
    copy_text(request.name, sizeof request.name, winner->name);
    copy_text(request.group, sizeof request.group, winner->group);
    if (gpu_models_equal(&winner->gpu, &gathering->gpu) &&
        problem_parse(&request.problem, winner->problem, &unreadable))
        LIST_ADD(*gathering->requests, request);
    return true;
}

/* Every winner that a built-in operation has on this GPU. */
static bool compare_stored(const arguments *arguments, target *target, const op *op, int *compared,
                           error *error) {
    gathering gathering = {.requests = &target->requests};
    const winner_filter filter = {.op = op->operation->name};
    int device = 0;
    target->requests.count = 0;
    if (!flag_device(arguments, &device, error) || !gpu_model_of(device, &gathering.gpu, error) ||
        !database_ok(&target->db, winners_visit(&target->db, &filter, gather_winner, &gathering),
                     error))
        return false;
    if (target->requests.count == 0) return true;
    *compared += target->requests.count;
    space_free(target->space);
    target->space = space_load(op->default_space, error);
    return target->space && run_tune(arguments, target, error);
}

bool run_compare(const arguments *arguments, target *target, error *error) {
    if (names_problems(arguments)) return run_tune(arguments, target, error);
    int compared = 0;
    for (int i = 0; operations[i]; i++)
        if ((!arguments->subject || strcmp(arguments->subject, operations[i]->name) == 0) &&
            !compare_stored(arguments, target, op_of(operations[i]), &compared, error))
            return false;
    return compared > 0 ||
           fail(error, TUNE_MISS, "%s has no winners to compare on this GPU", target->db.path);
}
