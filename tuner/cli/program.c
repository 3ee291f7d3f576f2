#include "tuner/cli/program.h"

#include "tuner/cli/commands.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { EXIT_DONE, EXIT_NO_RESULT, EXIT_BAD_INPUT, EXIT_NO_GPU, EXIT_INTERRUPTED = 130 };

static bool run_on_target(const arguments *arguments, error *error) {
    static command_runner *const runners[] = {
        [COMMAND_TUNE] = run_tune,         [COMMAND_BEST] = run_best,
        [COMMAND_LIST] = run_list,         [COMMAND_COMPARE] = run_compare,
        [COMMAND_EXPORT] = run_export,     [COMMAND_SPACE] = run_space,
        [COMMAND_EXPLAIN] = run_explain,   [COMMAND_REPORT] = run_report,
        [COMMAND_DB_CHECK] = run_db_check, [COMMAND_DB_EXPORT] = run_db_export,
        [COMMAND_DB_IMPORT] = run_db_add,  [COMMAND_DB_MERGE] = run_db_add,
        [COMMAND_DB_PRUNE] = run_db_prune};
    target target;
    const bool ok = target_open(arguments, &target, error) &&
                    runners[arguments->command](arguments, &target, error);
    target_close(&target);
    return ok;
}

static bool run(const arguments *arguments, int *own_status, error *error) {
    if (flag_text(arguments, "version")) return puts("tune " TUNE_VERSION), true;
    if (flag_text(arguments, "help") || arguments->command == COMMAND_NONE) {
        arguments_print_help(arguments);
        return true;
    }
    if (arguments->command == COMMAND_RUN) return run_program(arguments, own_status, error);
    if (arguments->command == COMMAND_REPLAY) return run_replay(arguments, error);
    if (arguments->command == COMMAND_IMPORT) return run_import(arguments, error);
    if (arguments->command == COMMAND_DOCTOR) return run_doctor(arguments, error);
    return run_on_target(arguments, error);
}

static int exit_status(tune_status status) {
    if (status == TUNE_BAD_ARGUMENT || status == TUNE_BAD_DATABASE || status == TUNE_BAD_PLAN)
        return EXIT_BAD_INPUT;
    return status == TUNE_NO_DRIVER ? EXIT_NO_GPU : EXIT_NO_RESULT;
}

/* The locale stays "C": numbers in generated source must not depend on the user's. */
void program_start(char **argv) {
    json_start();
    signal(SIGXFSZ, SIG_IGN); /* a write beyond the user's limit fails like one on a full disk */
    if (!argv[0] || !argv[1] || strcmp(argv[1], HELPER_FLAG) != 0 || !argv[2]) return;
    helper_follow_parent();
    exit(!strcmp(argv[2], "worker")     ? worker_serve()
         : !strcmp(argv[2], "follower") ? follower_serve()
                                        : pool_serve());
}

int program_run_command(char **argv, const transport *transport) {
    const double started = clock_now();
    arguments arguments;
    error error = {0};
    bool ok = arguments_parse(argv + (*argv != NULL), &arguments, &error);
    arguments.started = started;
    arguments.transport = transport;
    int own_status = -1;
    ok = ok && run(&arguments, &own_status, &error);
    arguments_free(&arguments);
    if ((fflush(stdout) != 0 || ferror(stdout)) && ok)
        ok = fail(&error, TUNE_SYSTEM_ERROR, "cannot write the output: %s", strerror(errno));
    if (!ok && *error.message) fprintf(stderr, "tune: %s\n", error.message);
    if (own_status >= 0) return own_status;
    return session_interruption() ? EXIT_INTERRUPTED : ok ? EXIT_DONE : exit_status(error.status);
}
