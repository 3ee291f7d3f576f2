/* A Lua space, and an instance of it: its families bound to one problem and GPU. */
#pragma once

#include "tuner/ops/op.h"
#include "tuner/search/domain.h"
#include "tuner/space/interpreter.h"

typedef struct space {
    char *path;
    lua_State *lua;
    json_t *description;
    const op *op; /* NULL for a user's own kernel */
} space;

/* A template may be missing, since candidates can be counted without it. Then the description's
 * "lack" is the error to give. */
space *space_load(const char *path, error *error);
space *space_load_built_in(const operation *operation, error *error);
void space_free(space *space);

/* The name with which the keys of the space's problems start. */
const char *space_subject(const space *space);

/* The default problem of the space's operation, or the one that it declares. */
bool space_start_problem(const space *space, problem *problem, error *error);

/* Like problem_parse, but the space of a user's own kernel says what kind each field is. */
bool space_parse_problem(const space *space, const char *text, problem *problem, error *error);

/* A problem as the functions of main.lua take it. The caller releases it. */
json_t *space_request(const problem *problem);

/* For a problem without ranges. What a user's space does not state is 0. */
bool space_work(space *space, const problem *problem, work *work, error *error);

typedef struct param {
    const char *name;
    const json_t *values, *texts;
    int fixed; /* the position of the value that --config chose, or -1 */
} param;

typedef struct constraint {
    const char *name;
    int read_count, reads[MAX_AXES];
    int bound;         /* it runs once this many parameters are bound */
    uint8_t *verdicts; /* by the values that it reads: 0 unknown, 1 true, 2 false; or NULL */
    bool preference;   /* it is only about speed, so it gives way where --config leaves no choice */
    bool waived;
    int64_t tested, rejected;
} constraint;

typedef struct family {
    struct instance *instance;
    int number; /* in the Lua space */
    const char *name;
    bool prune, excluded, has_macros;
    int max_spill;
    int param_count, constraint_count;
    param params[MAX_AXES];
    constraint *constraints;
} family;

typedef struct instance {
    space *space;
    problem problem;
    const gpu *gpu;
    int id;
    json_t *description;
    const json_t *harness; /* what a user's space declares around its families, or NULL */
    char *inputs;          /* the first lines of every plan */
    int family_count;      /* of those that apply */
    family *families;
    domain *domains;
    family reference; /* a user's reference kernel, if it has a name */
    error failure;    /* the first error from a constraint or an estimate */
} instance;

/* The space and the GPU must outlive it. */
instance *instance_create(space *space, const problem *problem, const gpu *gpu, error *error);
void instance_free(instance *instance);

/* Searching calls Lua from places that cannot fail. Ask afterwards whether it did. */
bool instance_ok(const instance *instance, error *error);

/* For tasks: pushes a function of main.lua and its first three arguments, which name a candidate.
 */
void family_push_call(lua_State *lua, const char *function, const family *family,
                      const point *point);

/* Says why a search has found no valid point. */
void instance_explain_empty(const instance *instance, error *error);
