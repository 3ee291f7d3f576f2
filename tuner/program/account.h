/* What tuning has done for a program, operator by operator. docs/programs.md lists the members. */
#pragma once

#include "db/database.h"
#include "tuner/program/profile.h"

/* `tuned` has the results of this run's searches. Returns NULL after a failure. */
json_t *account_make(const profile *profile, database *db, const gpu_model *gpu,
                     const json_t *tuned, error *error);

/* To stderr. */
void account_print(const json_t *account);

/* Keeps it for the report, in place of the same command's last. */
bool account_store(database *db, const json_t *account, error *error);
