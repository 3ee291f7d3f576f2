/* Where the results of tuning or comparing go, and what they mean for the exit status. */
#pragma once

#include "tuner/cli/arguments.h"
#include "tuner/cli/repeats.h"
#include "tuner/report/figures.h"
#include "tuner/report/progress.h"
#include "tuner/run/tuning.h"
#include "tuner/store/ledger.h"

typedef struct console {
    bool json, table_only, dry_run, ladders;
    table_format format;
    double least_speedup;
    progress progress;
    json_t *results;
    repeats repeats;
    int failures;
    const ledger *ledger; /* or NULL */
    error failure;        /* of the ledger */
} console;

/* Close it after a failure too. */
bool console_open(const arguments *arguments, console *console, error *error);

audience console_audience(console *console);

/* Takes over what summary_json has made. `words` is what summary_write has, or NULL. */
void console_add(console *console, json_t *result, const char *words);

/* Prints the table, and returns whether the command has done what was asked. */
bool console_close(console *console, bool ok, error *error);
