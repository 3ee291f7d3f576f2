/* `tune OP` and `tune compare`: the two commands that use the GPU. */
#include "runtime/winners/lookup.h"
#include "tuner/cli/commands.h"
#include "tuner/cli/resuming.h"
#include "tuner/fleet/leader.h"
#include "tuner/run/tuning.h"

#include <math.h>
#include <string.h>

enum { DRY_RUN_TRIALS = 8 };

bool read_conditions(const arguments *arguments, conditions *conditions, error *error) {
    int warm = 0, timing = 0;
    const bool ok = flag_choice(arguments, "cache", cache_names, &warm, error) &&
                    flag_choice(arguments, "timing", timing_names, &timing, error);
    *conditions = (struct conditions){warm, (enum timing)timing};
    return ok;
}

bool read_settings(const arguments *arguments, settings *settings, error *error) {
    const bool dry_run = flag_text(arguments, "dry-run");
    static const char *const groupings[] = {"family", NULL};
    int strategy = STRATEGY_MODEL, plain = 0, seed = 0, grouping;
    *settings = (struct settings){
        .config = flag_text(arguments, "config"),
        .jobs = max_int(processor_count() - !dry_run, 1),
        .budget_s = strcmp(get_text(arguments->flags, "objective"), "energy") == 0 ? 60 : 10,
        .timeout_s = 5,
        .compile_timeout_s = USUAL_COMPILE_TIMEOUT_S,
        .priors = !flag_text(arguments, "no-priors"),
        .resume = !flag_text(arguments, "no-resume") && !dry_run,
        .dry_run = dry_run,
        .compare_only = arguments->command == COMMAND_COMPARE,
        .by_family = flag_text(arguments, "by")};
    if (dry_run && !flag_text(arguments, "budget") && !flag_text(arguments, "strategy"))
        settings->max_trials = DRY_RUN_TRIALS;
    const bool ok =
        flag_choice(arguments, "strategy", strategy_names, &strategy, error) &&
        flag_choice(arguments, "by", groupings, &grouping, error) &&
        read_conditions(arguments, &settings->conditions, error) &&
        flag_choice(arguments, "reference", (const char *[]){"vendor", "plain", NULL}, &plain,
                    error) &&
        flag_integer(arguments, "seed", 0, INT32_MAX, &seed, error) &&
        flag_integer(arguments, "max-trials", 1, INT32_MAX, &settings->max_trials, error) &&
        flag_integer(arguments, "jobs", 1, 512, &settings->jobs, error) &&
        flag_device(arguments, &settings->device, error);
    /* A count of trials, or a request for all of them, is not cut short by the usual budget. */
    if (settings->max_trials > 0 || strategy == STRATEGY_EXHAUSTIVE) settings->budget_s = INFINITY;
    settings->strategy = (enum strategy)strategy;
    settings->plain_reference = plain;
    settings->seed = seed;
    return ok && flag_seconds(arguments, "budget", &settings->budget_s, error) &&
           flag_seconds(arguments, "timeout", &settings->timeout_s, error) &&
           flag_seconds(arguments, "compile-timeout", &settings->compile_timeout_s, error) &&
           (dry_run || !flag_text(arguments, "arch") ||
            refuse(error, "--arch goes with --dry-run; a real run compiles for its own GPU"));
}

bool prepare_session(const arguments *arguments, target *target, const problem *problem,
                     session *session, error *error) {
    *session = (struct session){.db = &target->db};
    if (!target_use_space_for(target, problem, error)) return false;
    session->space = target->space;
    return read_settings(arguments, &session->settings, error) &&
           (!session->settings.dry_run || target_gpu(arguments, target, &session->gpu, error));
}

/* Neighbouring requests of one operation share a session. */
static bool run_stretch(const arguments *arguments, target *target, int *next, console *console,
                        error *error) {
    const request *first = &target->requests.items[*next];
    const double started = *next == 0 ? arguments->started : clock_now();
    int count = 0;
    for (; *next < target->requests.count &&
           first[count].problem.operation == first->problem.operation;
         ++*next)
        count++;
    session session;
    const audience audience = console_audience(console);
    const bool ok = prepare_session(arguments, target, &first->problem, &session, error) &&
                    session_open(&session, error) &&
                    tune_requests(&session, first, count, started, &audience, error);
    session_close(&session);
    return ok;
}

static void take_from_fleet(void *console, json_t *result, const char *words) {
    console_add(console, result, words);
}

static bool run_on_fleet(const arguments *arguments, target *target, console *console,
                         error *error) {
    settings settings;
    fleet fleet = {0};
    int devices = 1;
    const bool ok = read_settings(arguments, &settings, error) &&
                    (settings.dry_run || database_check_writable(&target->db, error)) &&
                    (arguments->transport || gpu_count(&devices, error)) &&
                    fleet_open(&fleet, arguments->transport, devices, arguments->words, error) &&
                    lead_fleet(&fleet, &target->db, target->requests.items, target->requests.count,
                               take_from_fleet, console, error);
    fleet_close(&fleet);
    return ok;
}

static bool run_requests(const arguments *arguments, target *target, console *console,
                         error *error) {
    if (arguments->command == COMMAND_TUNE &&
        (arguments->transport || names_all_devices(arguments)))
        return run_on_fleet(arguments, target, console, error);
    for (int next = 0; next < target->requests.count && !session_interruption();)
        if (!run_stretch(arguments, target, &next, console, error)) return false;
    return true;
}

bool run_tune(const arguments *arguments, target *target, error *error) {
    const bool resumable = arguments->command == COMMAND_TUNE && !flag_text(arguments, "dry-run") &&
                           target->requests.count > 1;
    ledger ledger = {.db = &target->db};
    if (resumable) ledger.command = digest_of_command(arguments, &target->requests);
    console console;
    bool ok = console_open(arguments, &console, error);
    repeats_take(&console.repeats, &target->requests,
                 arguments->command == COMMAND_TUNE ? PROBLEM_KEY : PROBLEM_FULL);
    ok = ok && (!resumable || flag_text(arguments, "no-resume") ||
                skip_finished(&ledger, &target->requests, &console, error));
    if (resumable) console.ledger = &ledger;
    ok = ok && run_requests(arguments, target, &console, error) &&
         (!resumable || session_interruption() || ledger_clear(&ledger, error));
    return console_close(&console, ok, error);
}

/* With no problem named: every winner that the built-in operations have on this GPU. */
bool run_compare(const arguments *arguments, target *target, error *error) {
    if (names_problems(arguments)) return run_tune(arguments, target, error);
    gpu_model gpu = {0};
    int device = 0;
    target->requests.count = 0;
    if (!flag_device(arguments, &device, error) || !gpu_model_of(device, &gpu, error)) return false;
    for (int i = 0; operations[i]; i++) {
        const winner_filter filter = {.op = operations[i]->name, .gpu = &gpu};
        if (arguments->subject && strcmp(arguments->subject, filter.op) != 0) continue;
        auto_cursor winners = winners_select(&target->db, filter, error);
        request request;
        for (winner_row winner; winners_next(&winners, &winner);)
            if (request_of_winner(&winner, &request)) LIST_ADD(target->requests, request);
        if (!winners.ok) return false;
    }
    return target->requests.count > 0
               ? run_tune(arguments, target, error)
               : fail(error, TUNE_MISS, "%s has no winners to compare on this GPU",
                      target->db.path);
}
