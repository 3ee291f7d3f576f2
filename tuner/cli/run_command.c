/* `tune run`: runs a command on the stored winners, and then tunes what it spent its time in. */
#include "tuner/base/files.h"
#include "tuner/cli/commands.h"
#include "tuner/program/account.h"
#include "tuner/program/agenda.h"
#include "tuner/program/child.h"
#include "tuner/program/judge.h"
#include "tuner/report/progress.h"
#include "tuner/report/summary.h"
#include "tuner/run/tuning.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#define USUAL_BUDGET_S 60
#define SURVEY_SHARE 0.3 /* of the budget: the most that timing PyTorch beforehand may take */

typedef struct campaign {
    const arguments *arguments;
    target *target;
    double budget_s, deadline;
    int device;
    gpu gpu;
    profile profile;
    json_t *tuned;
    progress progress;
} campaign;

/* ---- Running ---- */

/* The command may change its folder, so it gets whole paths. */
static char *whole_path(const char *path) {
    auto_free char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    return folder ? formatted("%s/%s", folder, path) : duplicate_text(path);
}

static bool run_child(const arguments *arguments, const database *db, const char *record,
                      double limit_s, child_end *end, error *error) {
    auto_free char *db_path = whole_path(db->path);
    /* The Python package adds the toolkit's libraries for this process, not for PyTorch. */
    const char *users_path = getenv("TUNE_USERS_LIBRARY_PATH");
    const char *const changes[] = {"TUNE_TORCH",
                                   "1",
                                   "TUNE_DB",
                                   db_path,
                                   "TUNE_RUN",
                                   record,
                                   "TUNE_USERS_LIBRARY_PATH",
                                   "",
                                   users_path ? "LD_LIBRARY_PATH" : NULL,
                                   users_path,
                                   NULL};
    auto_free char **environment = environment_with(changes);
    return child_run(arguments->command_words, environment, limit_s, end, error);
}

static bool record_command(campaign *campaign, double limit_s, child_end *end, error *error) {
    const char *folder = getenv("TMPDIR");
    auto_free char *name = formatted("%s/tune-run-XXXXXX", folder && *folder ? folder : "/tmp"),
                   *record = whole_path(name);
    const int file = mkstemp(record);
    if (file < 0) return fail(error, TUNE_SYSTEM_ERROR, "%s: %s", record, strerror(errno));
    close(file);
    const bool ok =
        run_child(campaign->arguments, &campaign->target->db, record, limit_s, end, error) &&
        profile_read(record, &campaign->profile, error);
    unlink(record);
    return ok;
}

/* ---- Tuning ---- */

static void show_progress(void *context, const job *job) {
    progress_show(&((campaign *)context)->progress, job);
}

static void take_result(void *context, const result *result) {
    campaign *campaign = context;
    json_array_append_new(campaign->tuned, summary_json(result));
}

/* The requests of one operation share a session. */
static bool tune_agenda(campaign *campaign, double deadline, error *error) {
    const request_list *requests = &campaign->target->requests;
    const audience audience = {show_progress, take_result, campaign};
    bool ok = true;
    for (int first = 0, count; ok && first < requests->count && !session_interruption();
         first += count) {
        const request *stretch = &requests->items[first];
        double own_shares = 0, shares = 0;
        count = 0;
        for (const request *each = stretch; each < requests->items + requests->count; each++) {
            const bool is_own = each->problem.operation == stretch->problem.operation;
            count += is_own;
            own_shares += is_own ? each->share : 0;
            shares += each->share;
        }
        const double now = clock_now();
        if (first > 0 && now > deadline) break;
        session session;
        ok = prepare_session(campaign->arguments, campaign->target, &stretch->problem, &session,
                             error);
        session.settings.deadline =
            now + fmax((deadline - now) * own_shares / shares, LEAST_SHARE_S);
        ok = ok && session_open(&session, error) &&
             tune_requests(&session, stretch, count, now, &audience, error);
        session_close(&session);
    }
    progress_clear(&campaign->progress);
    return ok;
}

static double verdicts_s(const profile *profile, const request_list *requests) {
    double seconds = 0;
    for (int i = 0; i < requests->count; i++)
        seconds += agenda_verdicts_s(profile, &requests->items[i]);
    return seconds;
}

static bool tune_profile(campaign *campaign, error *error) {
    target *target = campaign->target;
    profile *profile = &campaign->profile;
    const gpu_model *model = &campaign->gpu.model;
    judge judge;
    bool ok =
        judge_open(&judge, &target->db, model, campaign->device, profile, error) &&
        gpu_query(campaign->device, &campaign->gpu, error) &&
        profile_weigh(profile, &campaign->gpu, campaign->device, error) &&
        judge_survey(&judge, campaign->deadline - (1 - SURVEY_SHARE) * campaign->budget_s, error);
    const double left_s = campaign->deadline - clock_now();
    ok =
        ok &&
        agenda_make(profile, &target->db, model, left_s, flag_text(campaign->arguments, "dynamic"),
                    &target->requests, error) &&
        tune_agenda(campaign, campaign->deadline - verdicts_s(profile, &target->requests), error) &&
        judge_winners(&judge, error);
    judge_close(&judge);
    return ok;
}

/* ---- Reporting ---- */

static char *name_of(const arguments *arguments) {
    text name = {0};
    if (flag_text(arguments, "name")) return duplicate_text(flag_text(arguments, "name"));
    for (char **word = arguments->command_words; word && *word; word++)
        text_add(&name, "%s%s", name.length ? " " : "", *word);
    return name.length ? text_take(&name)
                       : duplicate_text(
                             flag_text(arguments, "record") ? flag_text(arguments, "record") : "");
}

static void explain_silence(const campaign *campaign) {
    if (json_object_size(campaign->profile.pythons) > 0) {
        fputs("tune: the hooks were loaded, but none of their operators ran on a GPU\n", stderr);
        return;
    }
    fputs("tune: no process loaded the hooks or called libtune, so there is nothing to tune.\n"
          "  A PyTorch program needs the libtune package installed in its own environment.\n",
          stderr);
}

static bool report(campaign *campaign, int exit_status, error *error) {
    database *db = &campaign->target->db;
    json_auto_t *account =
        account_make(&campaign->profile, db, &campaign->gpu.model, campaign->tuned, error);
    auto_free char *name = name_of(campaign->arguments);
    if (!account) return false;
    put_text(account, "name", name);
    put_integer(account, "exit_status", exit_status);
    put_flag(account, "hooks_loaded", json_object_size(campaign->profile.pythons) > 0);
    put_real(account, "elapsed_s", clock_now() - (campaign->deadline - campaign->budget_s));
    if (flag_text(campaign->arguments, "json")) json_print(json_incref(account));
    if (campaign->profile.tallies.count == 0) {
        explain_silence(campaign);
        return true;
    }
    account_print(account);
    fprintf(stderr, "Tuning took %.0f s, for %zu of its problems. The winners are in %s%s\n",
            get_real(account, "elapsed_s"), json_array_size(campaign->tuned), db->path,
            get_flag(account, "hooks_loaded") && campaign->arguments->command_words
                ? "; TUNE_TORCH=1 runs a program on them."
                : ".");
    return account_store(db, account, error);
}

/* ---- The command ---- */

static bool read_flags(campaign *campaign, double *limit_s, error *error) {
    const arguments *arguments = campaign->arguments;
    const bool has_command = arguments->command_words && *arguments->command_words;
    settings checked; /* before the command has run for hours */
    if (has_command == (flag_text(arguments, "record") != NULL))
        return refuse(error, "usage: tune run [flags] -- COMMAND...");
    return read_settings(arguments, &checked, error) &&
           flag_device(arguments, &campaign->device, error) &&
           flag_seconds(arguments, "budget", &campaign->budget_s, error) &&
           flag_seconds(arguments, "for", limit_s, error) &&
           database_check_writable(&campaign->target->db, error);
}

/* Another process may have created the database while the command ran. */
static bool reopen_database(campaign *campaign, error *error) {
    database_close(&campaign->target->db);
    return database_open(&campaign->target->db, flag_text(campaign->arguments, "db"), error);
}

bool run_program(const arguments *arguments, int *exit_status, error *error) {
    target target = {0};
    campaign campaign = {arguments, &target, USUAL_BUDGET_S, .tuned = json_array()};
    const char *record = flag_text(arguments, "record");
    double limit_s = INFINITY;
    child_end end = {.status = -1};
    bool ok = database_open(&target.db, flag_text(arguments, "db"), error) &&
              read_flags(&campaign, &limit_s, error) &&
              (record ? profile_read(record, &campaign.profile, error)
                      : record_command(&campaign, limit_s, &end, error));
    campaign.deadline = clock_now() + campaign.budget_s;
    if (ok && !end.told_to_stop)
        ok = reopen_database(&campaign, error) && session_catch_interruptions(error) &&
             (campaign.profile.tallies.count == 0 || tune_profile(&campaign, error)) &&
             report(&campaign, max_int(end.status, 0), error);
    *exit_status = end.status;
    json_decref(campaign.tuned);
    profile_free(&campaign.profile);
    target_close(&target);
    return ok;
}
