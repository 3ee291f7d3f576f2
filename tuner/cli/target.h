/* What a command is about: the database, the space and the problems that its flags name. */
#pragma once

#include "tuner/base/output.h"
#include "tuner/cli/arguments.h"
#include "tuner/cli/shapes.h"

typedef struct target {
    database db;
    space *space; /* NULL, with no requests, if the command names no operation */
    request_list requests;
} target;

/* Close it after a failure too. */
bool target_open(const arguments *arguments, target *target, error *error);
void target_close(target *target);

/* For a follower: only the space, if one is named. */
bool target_open_space(const arguments *arguments, target *target, error *error);

/* Requests may be of several built-in operations. This loads the usual space for one, if need be.
 */
bool target_use_space_for(target *target, const problem *problem, error *error);

/* Whether any flag says which problems. */
bool names_problems(const arguments *arguments);

/* For a command that needs no GPU: the one that --arch or --gpu names, or this machine's, or the
 * only one in the database. A name that the database does not know has no capability. */
bool target_model(const arguments *arguments, target *target, gpu_model *model, error *error);

/* The same, with its limits. */
bool target_gpu(const arguments *arguments, target *target, gpu *gpu, error *error);

/* Whether it is among the GPUs that --gpu lists, and of the operation; either may go unnamed. */
bool gpu_is_named(const arguments *arguments, const char *gpu_name);
bool winner_is_named(const arguments *arguments, const winner_row *winner);

/* Opens --out, or else standard output. */
bool target_open_output(const arguments *arguments, const target *target, output *output,
                        error *error);
