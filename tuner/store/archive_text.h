/* A database's records as text, one to a line. docs/plans.md describes the form. */
#pragma once

#include "tuner/store/archive.h"

#include <stdio.h>

/* Writes the records of one problem's key, or with NULL of all. */
bool archive_write_text(database *db, const char *key, FILE *out, error *error);

/* Gives the file's records in turn. A fault may show only after some have been taken. */
bool archive_read_text(const char *path, record_taker *take, void *context, error *error);
