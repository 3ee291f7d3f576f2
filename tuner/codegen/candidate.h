/* One kernel on its way from source to cubin and plan. */
#pragma once

#include "db/winners.h"
#include "runtime/plan/plan.h"
#include "tuner/base/hash.h"
#include "tuner/base/message.h"
#include "tuner/codegen/template.h"
#include "tuner/space/space.h"

static inline void plan_free_at(plan **variable) { plan_free(*variable); }
#define auto_plan AT_SCOPE_END(plan_free_at) plan

typedef enum build_state { UNBUILT, BUILDING, BUILT, BUILD_FAILED } build_state;

typedef struct candidate {
    char *config;
    char *place; /* where its steps are written, for errors that have no line of their own */
    source source;
    json_t *recipe; /* what NVRTC is given besides the source: arch, options, names */
    char *plan;     /* until it is built, with {1} for the first name's symbol, and so on */
    digest fingerprint;

    build_state state;
    text cubin;
    char *ptx;
    char *log;       /* why the build failed */
    bool timed_out;  /* or whether it was stopped */
    json_t *kernels; /* by symbol: registers, spill_bytes, shared_bytes, barriers */
    double compile_s;
} candidate;

/* Generates the source and plan. The fingerprint covers them and `context`, a digest of whatever
 * else could change the outcome of a trial. Errors name the space's or template's file and line. */
candidate *candidate_generate(const family *family, const point *point, const digest *context,
                              error *error);

/* A built-in template that has no plan. Takes over `names`, an object of what it reads. */
candidate *candidate_of_template(lua_State *lua, const char *path, json_t *names, const gpu *gpu,
                                 error *error);

/* Built already, from the code that was stored. */
candidate *candidate_of_winner(const winner_row *winner);

/* A copy that is yet to be built, with one more option for the compiler. */
candidate *candidate_with_option(const candidate *original, const char *option);

void candidate_free(candidate *candidate);

/* The two ends of a compilation. */
message candidate_request(const candidate *candidate);
void candidate_accept(candidate *candidate, const message *reply);
void candidate_reject(candidate *candidate, const char *reason);

/* Adds the plan and cubin to `holder`, an object in the message. */
void candidate_attach(const candidate *candidate, message *message, json_t *holder);
