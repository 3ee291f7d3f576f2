/* The sizes of every winner, held in memory. A program whose sizes keep changing asks about a new
 * problem at each step, and this answers nearly all of those without a query. */
#pragma once

#include "db/database.h"
#include "runtime/problem.h"

/* Start from zero. */
typedef struct sieve {
    size_t count;
    struct mesh *meshes;
} sieve;

/* A database_reader for a sieve. It replaces what the sieve held. */
bool sieve_read(database *db, void *sieve, error *error);

/* False only if no winner had these sizes of a built-in operation, when the sieve was read. */
bool sieve_passes(const sieve *sieve, const problem *wanted);
