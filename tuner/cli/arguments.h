/* The command line: one table of commands and one of flags, from which the help derives too. */
#pragma once

#include "runtime/problem.h"
#include "tuner/fleet/fleet.h"

typedef enum command {
    COMMAND_TUNE, /* named by its operation alone */
    COMMAND_RUN,
    COMMAND_BEST,
    COMMAND_LIST,
    COMMAND_COMPARE,
    COMMAND_EXPORT,
    COMMAND_EXPLAIN,
    COMMAND_REPORT,
    COMMAND_SPACE,
    COMMAND_REPLAY,
    COMMAND_IMPORT,
    COMMAND_DOCTOR,
    COMMAND_DB_CHECK,
    COMMAND_DB_EXPORT,
    COMMAND_DB_IMPORT,
    COMMAND_DB_MERGE,
    COMMAND_DB_PRUNE,
    COMMAND_NONE /* only --help or --version */
} command;

#define USER_KERNEL "kernel"

typedef struct arguments {
    command command;
    const char *subject;      /* an operation's name, USER_KERNEL, or NULL */
    LIST(const char *) files; /* of a command that takes some */
    char **words;             /* as they were given */
    char **command_words;     /* those after the -- of `tune run`, or NULL */
    json_t *flags;            /* by name, with "" for a switch */
    json_t *fields;           /* the problem's, from its own flags and from --set */
    double started;
    const transport *transport; /* to the other ranks, or NULL */
} arguments;

/* The words end with NULL. Free the arguments after a failure too. */
bool arguments_parse(char **next, arguments *arguments, error *error);
void arguments_free(arguments *arguments);

void arguments_print_help(const arguments *arguments);

/* NULL if it was not given. */
const char *flag_text(const arguments *arguments, const char *name);

bool names_all_devices(const arguments *arguments);

/* Each leaves `*value` alone if the flag was not given. */
bool flag_integer(const arguments *arguments, const char *name, int low, int high, int *value,
                  error *error);
bool flag_device(const arguments *arguments, int *ordinal, error *error);
bool flag_seconds(const arguments *arguments, const char *name, double *value, error *error);
bool flag_choice(const arguments *arguments, const char *name, const char *const *choices,
                 int *value, error *error);
