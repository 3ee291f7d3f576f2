/* Values for a plan's inputs, checked against the conditions under which the plan is valid. */
#pragma once

#include "runtime/plan/plan.h"

/* Start from zero. Indexed like the plan's inputs. */
typedef struct binding {
    uint64_t given;
    int64_t values[MAX_INPUTS]; /* an integer, an address, or a double's bits */
} binding;

/* Later values replace earlier ones. Fails on a name or type that the plan does not have. */
bool binding_add(binding *binding, const plan *plan, const tune_argument *arguments, size_t count,
                 error *error);

/* Gives one input a value, which must have its type. */
void binding_put(binding *binding, int input, const tune_argument *argument);

/* Fills in the defaults and checks every condition. */
bool binding_finish(binding *binding, const plan *plan, error *error);

double binding_real(const binding *binding, int input);
