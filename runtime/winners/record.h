/* The file that $TUNE_RECORD names: lines of a count, a tab and a problem that missed. Counts of
 * one problem add up, so that any number of programs can append to one file. */
#pragma once

#include "runtime/base/error.h"

/* Gives a file descriptor, or -1 if nothing is to be recorded. */
bool record_open(int *file, error *error);

/* A failure loses only this line, and must not fail the launch that it is about. */
void record_add(int file, const char *problem, uint64_t count);
