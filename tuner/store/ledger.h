/* Lets a command of many problems go on where it was stopped. */
#pragma once

#include "db/database.h"
#include "tuner/base/hash.h"
#include "tuner/base/json.h"

typedef struct ledger {
    database *db;
    digest command; /* the same for any run of it */
} ledger;

/* An object of the results that earlier runs noted, by their key. */
json_t *ledger_read(const ledger *ledger, error *error);

bool ledger_note(const ledger *ledger, const json_t *result, error *error);

/* For a command that has come to its end: another run of it starts from the top. */
bool ledger_clear(const ledger *ledger, error *error);
