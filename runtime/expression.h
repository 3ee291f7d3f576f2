/* Integer expressions over launch-time sizes, such as "(ceil_div(m,128)*32)". The text has no
 * spaces and no precedence:
 *
 *     term = number | name | "(" term ("+"|"-"|"*"|"/") term ")"
 *          | ("ceil_div"|"min"|"max") "(" term "," term ")"
 */
#ifndef RUNTIME_EXPRESSION_H
#define RUNTIME_EXPRESSION_H

#include "runtime/words.h"

/* An index into a pool. 0 is the constant 0, so a zeroed struct of expressions is valid. */
typedef int expression;

typedef struct expression_pool {
    struct expression_node *nodes;
    int count, capacity;
} expression_pool;

/* Gives a name's index among the variables, or -1. */
typedef int expression_resolver(const void *context, const char *name);

bool expression_parse(expression_pool *pool, const char *text, expression_resolver *resolve,
                      const void *context, expression *parsed, error *error);

/* Clears `*valid` on overflow or division by zero, and leaves it alone otherwise. */
int64_t expression_value(const expression_pool *pool, expression root, const int64_t *variables,
                         bool *valid);

void expression_pool_free(expression_pool *pool);

#endif
