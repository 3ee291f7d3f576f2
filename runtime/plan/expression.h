/* Integer expressions over launch-time sizes, such as "(ceil_div(m,128)*32)". The text has no
 * spaces and no precedence:
 *
 *     term = number | name | "(" term ("+"|"-"|"*"|"/") term ")"
 *          | ("ceil_div"|"min"|"max") "(" term "," term ")"
 */
#pragma once

#include "runtime/base/words.h"

/* An index into a pool. 0 is the constant 0, so a zeroed struct of expressions is valid. */
typedef int expression;

enum { NODE_CONSTANT, NODE_VARIABLE };

typedef struct expression_node {
    int kind; /* one of those, or an operator */
    expression left, right;
    int64_t value; /* or a variable's index */
} expression_node;

typedef struct expression_pool {
    expression_node *nodes;
    int count, capacity;
} expression_pool;

/* Gives a name's index among the variables, or -1. */
typedef int expression_resolver(const void *context, const char *name);

bool expression_parse(expression_pool *pool, const char *text, expression_resolver *resolve,
                      const void *context, expression *parsed, error *error);

int64_t expression_combine(const expression_pool *pool, const expression_node *node,
                           const int64_t *variables, bool *valid);

/* Clears `*valid` on overflow or division by zero, and leaves it alone otherwise. A launch works
 * out about a hundred of these, nearly all of them leaves. */
static inline int64_t expression_value(const expression_pool *pool, expression root,
                                       const int64_t *variables, bool *valid) {
    if (root == 0) return 0;
    const expression_node *node = &pool->nodes[root - 1];
    return node->kind == NODE_CONSTANT   ? node->value
           : node->kind == NODE_VARIABLE ? variables[node->value]
                                         : expression_combine(pool, node, variables, valid);
}

void expression_pool_free(expression_pool *pool);
