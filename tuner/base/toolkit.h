/* Finds the CUDA toolkit's libraries, headers and programs when they are first needed. */
#pragma once

#include "runtime/base/driver.h"

typedef struct toolkit_library {
    const char *label;    /* "cuBLAS" */
    const char *files[3]; /* newest version first */
    const symbol *symbols;
    int symbol_count;
} toolkit_library;

/* Takes the version that the toolkit has, or else any that the loader finds, and fills the struct
 * `api`. Fails with TUNE_NO_DRIVER and what to install. */
bool toolkit_load(const toolkit_library *library, void *api, error *error);

/* The path of a file under $CUDA_HOME, $CUDA_PATH or /usr/local/cuda, or NULL. Caller frees. */
char *toolkit_file(const char *relative_path);

/* A program on $PATH, in the toolkit, or beside this command; or NULL. The caller frees it. */
char *toolkit_program(const char *name);
