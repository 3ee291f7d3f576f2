/* The database as one HTML page. templates/report has the page, and reads the data that this makes.
 */
#pragma once

#include "db/database.h"

#include <stdio.h>

typedef bool gpu_filter(const void *context, const char *gpu_name);

/* Fails with TUNE_MISS if no problem has been tuned on a GPU that is wanted. */
bool page_write(database *db, gpu_filter *wanted, const void *context, FILE *page, error *error);
