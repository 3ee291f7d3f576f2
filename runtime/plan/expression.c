#include "runtime/plan/expression.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64 };

enum { ADD = NODE_VARIABLE + 1, SUBTRACT, MULTIPLY, FLOOR_DIVIDE, CEIL_DIVIDE, MINIMUM, MAXIMUM };

typedef expression_node node;

typedef struct parser {
    expression_pool *pool;
    const char *next;
    expression_resolver *resolve;
    const void *context;
    error *error;
} parser;

static bool add_node(parser *parser, node added, expression *index) {
    expression_pool *pool = parser->pool;
    if (pool->count == pool->capacity) {
        const int capacity = pool->capacity ? 2 * pool->capacity : 64;
        node *nodes = realloc(pool->nodes, (size_t)capacity * sizeof *nodes);
        if (!nodes) return fail_memory(parser->error);
        pool->nodes = nodes;
        pool->capacity = capacity;
    }
    pool->nodes[pool->count++] = added;
    *index = pool->count;
    return true;
}

static bool expect(parser *parser, char wanted) {
    if (*parser->next != wanted) return refuse(parser->error, "expected '%c'", wanted);
    parser->next++;
    return true;
}

static bool parse_term(parser *parser, int depth, expression *term);

/* The part between parentheses: of a call to `function`, or with no name, of an operator. */
static bool parse_pair(parser *parser, const char *function, int depth, expression *term) {
    static const char *const functions[] = {"ceil_div", "min", "max", NULL};
    static const char operators[] = "+-*/";
    node pair = {0};
    if (!expect(parser, '(') || !parse_term(parser, depth + 1, &pair.left)) return false;
    if (*function) {
        const int index = word_index(functions, function);
        if (index < 0) return refuse(parser->error, "unknown function %s", function);
        if (!expect(parser, ',')) return false;
        pair.kind = CEIL_DIVIDE + index;
    } else {
        const char *found = *parser->next ? strchr(operators, *parser->next++) : NULL;
        if (!found) return refuse(parser->error, "expected an operator");
        pair.kind = ADD + (int)(found - operators);
    }
    return parse_term(parser, depth + 1, &pair.right) && expect(parser, ')') &&
           add_node(parser, pair, term);
}

static bool parse_term(parser *parser, int depth, expression *term) {
    if (depth > MAX_DEPTH) return refuse(parser->error, "nested more than %d deep", MAX_DEPTH);
    char word[NAME_SIZE] = {0};
    const size_t sign = *parser->next == '-';
    const size_t length = sign + strcspn(parser->next + sign, "()+-*/,");
    if (length >= sizeof word) return refuse(parser->error, "a name is too long");
    memcpy(word, parser->next, length);
    parser->next += length;
    if (*parser->next == '(') return parse_pair(parser, word, depth, term);

    node leaf = {NODE_CONSTANT, 0, 0, 0};
    if (!parse_integer(word, &leaf.value)) {
        leaf = (node){NODE_VARIABLE, 0, 0, parser->resolve(parser->context, word)};
        if (leaf.value < 0) return refuse(parser->error, "\"%s\" is not a known integer", word);
    }
    return add_node(parser, leaf, term);
}

bool expression_parse(expression_pool *pool, const char *text, expression_resolver *resolve,
                      const void *context, expression *parsed, error *error) {
    parser parser = {pool, text, resolve, context, error};
    if (parse_term(&parser, 0, parsed) && (!*parser.next || refuse(error, "expected the end")))
        return true;
    return fail_in(error, "in \"%.200s\": ", text);
}

static bool divide(int64_t a, int64_t b, bool up, int64_t *quotient) {
    if (b == 0 || (a == INT64_MIN && b == -1)) return false;
    *quotient = a / b;
    const bool positive = (a < 0) == (b < 0);
    if (a % b != 0 && positive == up) *quotient += up ? 1 : -1;
    return true;
}

int64_t expression_combine(const expression_pool *pool, const node *node, const int64_t *variables,
                           bool *valid) {
    const int64_t a = expression_value(pool, node->left, variables, valid);
    const int64_t b = expression_value(pool, node->right, variables, valid);
    int64_t result = 0;
    switch (node->kind) {
    case ADD: *valid &= !__builtin_add_overflow(a, b, &result); break;
    case SUBTRACT: *valid &= !__builtin_sub_overflow(a, b, &result); break;
    case MULTIPLY: *valid &= !__builtin_mul_overflow(a, b, &result); break;
    case MINIMUM: result = a < b ? a : b; break;
    case MAXIMUM: result = a > b ? a : b; break;
    default: *valid &= divide(a, b, node->kind == CEIL_DIVIDE, &result); break;
    }
    return result;
}

void expression_pool_free(expression_pool *pool) {
    free(pool->nodes);
    *pool = (expression_pool){0};
}
