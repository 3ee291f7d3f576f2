/* Helper processes: this same program, started again in another role. */
#pragma once

#include "runtime/base/error.h"

#include <sys/types.h>

#define HELPER_FLAG "--helper"

/* The descriptor of a helper's own end of its socket. */
enum { HELPER_SOCKET = 3 };

typedef struct helper {
    pid_t pid; /* 0 if it is not running */
    int socket;
} helper;

bool helper_start(helper *helper, const char *role, error *error);

/* Starts another program as a helper. The lists end with NULL. */
bool helper_start_program(helper *helper, const char *path, char *const *arguments,
                          char *const *environment, error *error);

/* Waits for a helper that has closed its socket, and returns its wait status. */
int helper_wait(helper *helper);

/* Asks for its end without waiting, so that several can end at once. */
void helper_kill(const helper *helper);

/* Kills and waits. Does nothing if it is not running. */
void helper_stop(helper *helper);

/* First thing in a helper: makes it end when the command does, however that ends. */
void helper_follow_parent(void);

/* Runs a program to its end with its standard output in a new file. */
bool program_run(char *const *arguments, const char *output_path, error *error);

/* This process's environment with changes, which are names and values in turn up to a NULL name. An
 * empty value unsets its name. One free frees the result. */
char **environment_with(const char *const *changes);

int processor_count(void);

/* Seconds since some fixed moment. */
double clock_now(void);
void clock_sleep(double seconds);
