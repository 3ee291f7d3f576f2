/* The commands. Each returns false with an error for main to print. TUNE_MISS with an empty
 * message means that the output has said it all. */
#pragma once

#include "tuner/cli/target.h"

typedef bool command_runner(const arguments *arguments, target *target, error *error);

command_runner run_tune, run_compare, run_best, run_list, run_export, run_export_c, run_explain,
    run_report, run_space, run_db_check, run_db_export, run_db_add, run_db_prune;

/* These open no target. */
bool run_import(const arguments *arguments, error *error);
bool run_replay(const arguments *arguments, error *error);
bool run_doctor(const arguments *arguments, error *error);

/* `tune run`. Once it has tried to start its command, `*exit_status` is the one to end with,
 * whether or not tuning fails. Until then it is -1. */
bool run_program(const arguments *arguments, int *exit_status, error *error);

/* The helper that tunes for a fleet. Returns its exit status. */
int follower_serve(void);

enum { USUAL_COMPILE_TIMEOUT_S = 60 };

bool read_conditions(const arguments *arguments, conditions *conditions, error *error);
bool read_settings(const arguments *arguments, settings *settings, error *error);

/* Sets all that session_open needs, for problems of this one's operation. */
bool prepare_session(const arguments *arguments, target *target, const problem *problem,
                     session *session, error *error);

/* Of tune_match. */
extern const char *const match_names[];
