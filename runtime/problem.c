#include "runtime/problem.h"

#include "runtime/tensor.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

const field *problem_field(const problem *problem, const char *name) {
    for (int i = 0; i < problem->count; i++)
        if (strcmp(problem->fields[i].name, name) == 0) return &problem->fields[i];
    return NULL;
}

static field *existing_field(const problem *problem, const char *name) {
    const field *found = problem_field(problem, name);
    assert(found);
    return (field *)found;
}

int problem_place(const problem *problem, const char *name) {
    const field *field = problem_field(problem, name);
    return field ? (int)(field - problem->fields) : -1;
}

int64_t problem_integer(const problem *problem, const char *name) {
    return existing_field(problem, name)->high;
}

void problem_put_integer(problem *problem, const char *name, int64_t value) {
    field *field = existing_field(problem, name);
    field->low = field->high = value;
}

void problem_put_real(problem *problem, const char *name, double value) {
    existing_field(problem, name)->real = value;
}

bool problem_is_ranged(const problem *problem) {
    for (int i = 0; i < problem->count; i++)
        if (problem->fields[i].low != problem->fields[i].high) return true;
    return false;
}

const field_spec *field_spec_of(const problem *problem, const field *field) {
    return problem->operation ? &problem->operation->fields[field - problem->fields] : NULL;
}

bool field_is_unset(const problem *problem, const field *field) {
    return field->role == FIELD_ARGUMENT && field->type == FIELD_INTEGER &&
           field->low == field_spec_of(problem, field)->low;
}

void problem_bind(const problem *problem, const plan *plan, binding *binding) {
    for (const field *field = problem->fields; field < problem->fields + problem->count; field++) {
        const int input = plan_input_named(plan, field->name);
        if (input < 0 || field->type == FIELD_WORD) continue;
        const tune_argument value = {field->name, plan->inputs[input].type, NULL, field->low,
                                     field->type == FIELD_REAL ? field->real : (double)field->low};
        const bool constant = field->low == field->high && !field_is_unset(problem, field);
        if (value.type == TUNE_REAL || (value.type == TUNE_INTEGER && constant))
            binding_put(binding, input, &value);
    }
}

/* ---- Formulas ---- */

enum { FORMULA_SIZE = 128 };

typedef struct scope {
    const problem *problem;
    int64_t values[FORMULA_SIZE];
    int count;
} scope;

static int evaluate_name(const void *context, const char *name) {
    scope *scope = (struct scope *)context;
    const derived_size *derived = scope->problem->operation->derived;
    while (derived && derived->name && strcmp(derived->name, name) != 0) derived++;
    scope->values[scope->count] = derived && derived->name
                                      ? problem_size(scope->problem, derived->formula)
                                      : problem_integer(scope->problem, name);
    return scope->count++;
}

/* A formula has fewer nodes than characters, so its pool never grows and nothing can fail. */
int64_t problem_size(const problem *problem, const char *formula) {
    const field *alone = problem_field(problem, formula);
    if (alone) return alone->high;
    assert(strlen(formula) + sizeof "()" <= FORMULA_SIZE);
    char text[FORMULA_SIZE] = "(", *end = text + 1;
    bool needs_parentheses = false;
    for (int depth = 0; *formula; formula++) {
        depth += (*formula == '(') - (*formula == ')');
        needs_parentheses = needs_parentheses || (depth == 0 && strchr("+-*/", *formula));
        if (*formula != ' ') *end++ = *formula;
    }
    if (needs_parentheses) *end = ')';

    expression_node nodes[FORMULA_SIZE];
    expression_pool pool = {nodes, 0, FORMULA_SIZE};
    scope scope = {.problem = problem};
    expression root = 0;
    error error;
    bool valid =
        expression_parse(&pool, text + !needs_parentheses, evaluate_name, &scope, &root, &error);
    assert(valid);
    const int64_t value = expression_value(&pool, root, scope.values, &valid);
    return valid ? value : INT64_MAX;
}

/* ---- Reading ---- */

static bool parse_span(const char *text, int64_t *low, int64_t *high) {
    char first[WORD_SIZE];
    if (!copy_text(first, sizeof first, text)) return false;
    char *dots = strstr(first, "..");
    if (dots) *dots = '\0';
    if (dots && dots[2] == '.') return false;
    return parse_whole(first, low) && parse_whole(dots ? dots + 2 : first, high);
}

static const char *switch_as_number(const char *text) {
    static const char *const words[] = {"false", "true", "no", "yes", "off",
                                        "on",    "f",    "t",  "n",   "y"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0) return i % 2 ? "1" : "0";
    return text;
}

static bool read_integer(field *field, const field_spec *spec, const char *text, error *error) {
    if (spec && field_is_switch(spec)) text = switch_as_number(text);
    if (!parse_span(text, &field->low, &field->high))
        return refuse(error, "%s must be a whole number%s, not \"%s\"", field->name,
                      field->role == FIELD_SIZE ? " or a range such as 1..64" : "", text);
    if (field->low != field->high && field->role != FIELD_SIZE)
        return refuse(error, "%s cannot be a range", field->name);
    if (field->low > field->high)
        return refuse(error, "the range %s=%s runs backwards", field->name, text);
    if (spec && (field->low < spec->low || field->high > spec->high))
        return refuse(error, "%s must be from %" PRId64 " to %" PRId64 ", not %s", field->name,
                      spec->low, spec->high, text);
    return true;
}

/* A type may come with its module, as in torch.bfloat16. */
static const char *usual_spelling(const char *word) {
    const char *dot = strrchr(word, '.');
    const tune_dtype type = type_named(dot ? dot + 1 : word);
    return type != TUNE_AUTO ? types[type].name : strcasecmp(word, "swish") == 0 ? "silu" : word;
}

static bool read_word(field *field, const field_spec *spec, const char *text, error *error) {
    if (!spec || !spec->choices) {
        if (*text && !strpbrk(text, " \t\r\n") && copy_text(field->word, WORD_SIZE, text))
            return true;
        return refuse(error, "%s must be one word of at most %d characters, not \"%s\"",
                      field->name, WORD_SIZE - 1, text);
    }
    const char *usual = usual_spelling(text);
    for (const word_choice *choice = spec->choices; choice->word; choice++) {
        if (strcasecmp(choice->word, usual) != 0) continue;
        field->low = field->high = choice->code;
        return copy_text(field->word, WORD_SIZE, choice->word);
    }
    error_set(error, TUNE_BAD_ARGUMENT, "%s must be one of ", field->name);
    for (const word_choice *choice = spec->choices; choice->word; choice++)
        error_append(error, "%s, ", choice->word);
    error_append(error, "not \"%s\"", text);
    return false;
}

static bool read_field(field *field, const field_spec *spec, const char *text, error *error) {
    if (field->type == FIELD_INTEGER) return read_integer(field, spec, text, error);
    if (field->type == FIELD_WORD) return read_word(field, spec, text, error);
    return parse_real(text, &field->real) ||
           refuse(error, "%s must be a finite number, not \"%s\"", field->name, text);
}

bool problem_start(problem *problem, const char *name, error *error) {
    const operation *operation = operation_named(name);
    if (!operation && !is_name(name))
        return refuse(error, "\"%s\" is not the name of an operation", name);
    *problem = (struct problem){.operation = operation};
    copy_text(problem->name, NAME_SIZE, name);
    for (const field_spec *spec = operation ? operation->fields : NULL; spec && spec->name;
         spec++) {
        assert(problem->count < MAX_FIELDS);
        field *field = &problem->fields[problem->count++];
        copy_text(field->name, NAME_SIZE, spec->name);
        field->role = spec->role;
        field->type = spec->type;
        if (spec->fallback && !read_field(field, spec, spec->fallback, error)) return false;
    }
    return true;
}

bool problem_declare(problem *problem, const char *name, const char *text, bool word,
                     error *error) {
    if (!is_name(name)) return refuse(error, "\"%s\" cannot be the name of a field", name);
    if (problem_field(problem, name)) return refuse(error, "%s is given twice", name);
    if (problem->count == MAX_FIELDS)
        return refuse(error, "a problem has at most %d fields", MAX_FIELDS);
    field added = {.role = FIELD_KEY, .type = FIELD_WORD};
    copy_text(added.name, NAME_SIZE, name);
    int64_t low, high;
    if (!word &&
        (parse_integer(text, &low) || (strstr(text, "..") && parse_span(text, &low, &high)))) {
        added.role = FIELD_SIZE;
        added.type = FIELD_INTEGER;
    } else if (!word && parse_real(text, &added.real)) {
        added.role = FIELD_ARGUMENT;
        added.type = FIELD_REAL;
    }
    if (!read_field(&added, NULL, text, error)) return false;

    /* Sorted, so that the key does not depend on the order of declaration. */
    int at = problem->count++;
    for (; at > 0 && strcmp(problem->fields[at - 1].name, name) > 0; at--)
        problem->fields[at] = problem->fields[at - 1];
    problem->fields[at] = added;
    return true;
}

bool problem_set(problem *problem, const char *name, const char *text, error *error) {
    if (!problem_field(problem, name)) {
        spelling spelling = {.typed = name};
        for (int i = 0; i < problem->count; i++) spelling_offer(&spelling, problem->fields[i].name);
        error_set(error, TUNE_BAD_ARGUMENT, "%s has no field \"%s\"", problem->name, name);
        spelling_advise(&spelling, "", error);
        return false;
    }
    field *field = existing_field(problem, name);
    field->given = true;
    return read_field(field, field_spec_of(problem, field), text, error);
}

static bool assign(problem *problem, const char *name, const char *value, error *error) {
    const field *known = problem_field(problem, name);
    if (known && known->given) return refuse(error, "%s is given twice", name);
    if (!problem->operation && !problem_declare(problem, name, value, false, error)) return false;
    return problem_set(problem, name, value, error);
}

bool problem_take(problem *problem, const tune_argument *argument, error *error) {
    const char *name = argument->name;
    const field *field = problem_field(problem, name);
    const bool is_real = argument->type == TUNE_REAL;
    if (field && is_real != (field->type == FIELD_REAL))
        return refuse(error, "%s must be made with tune_%s", name, is_real ? "integer" : "real");
    if (is_real) { /* It need not be finite, so it does not go through text. */
        if (!assign(problem, name, "1.0", error)) return false;
        problem_put_real(problem, name, argument->real);
        return true;
    }
    const field_spec *spec = field ? field_spec_of(problem, field) : NULL;
    for (const word_choice *each = spec ? spec->choices : NULL; each && each->word; each++)
        if (each->code == argument->integer) return assign(problem, name, each->word, error);
    char text[NUMBER_SIZE];
    snprintf(text, sizeof text, "%" PRId64, argument->integer);
    return assign(problem, name, text, error);
}

void problem_reset(problem *problem, const char *name) {
    field *field = existing_field(problem, name);
    const field_spec *spec = field_spec_of(problem, field);
    field->low = field->high = spec->low;
    if (spec->type == FIELD_REAL) parse_real(spec->fallback, &field->real);
    if (spec->zero_unless) field->real = (double)problem_integer(problem, spec->zero_unless);
}

static bool check_ranges(const problem *problem, error *error) {
    const field_spec *specs = problem->operation->fields;
    for (int i = 0; i < problem->count; i++) {
        if (problem->fields[i].low == problem->fields[i].high || specs[i].span != SPAN_FIXED)
            continue;
        const char *joint = ";";
        error_set(error, TUNE_BAD_ARGUMENT, "%s cannot be a range", specs[i].name);
        for (int other = problem->count - 1; other >= 0; other--) {
            if (specs[other].span == SPAN_FIXED) continue;
            error_append(error, "%s %s", joint, specs[other].name);
            joint = " and";
        }
        if (*joint != ';') error_append(error, " can");
        return false;
    }
    return true;
}

static bool check_main_sizes(const problem *problem, error *error) {
    const char *given = NULL, *missing = NULL;
    for (int i = problem->count - 1; i >= 0; i--) {
        const field_spec *spec = &problem->operation->fields[i];
        if (spec->role == FIELD_SIZE && spec->main)
            *(problem->fields[i].given ? &given : &missing) = spec->name;
    }
    return !given || !missing ||
           refuse(error, "%s is given but %s is not: give all of %s's main sizes or none", given,
                  missing, problem->name);
}

bool problem_complete(problem *problem, error *error) {
    const operation *operation = problem->operation;
    if (operation) {
        if (!check_main_sizes(problem, error) || !check_ranges(problem, error)) return false;
        if (operation->complete && !operation->complete(problem, error)) return false;
        return tensors_complete(problem, error);
    }
    return strlen(problem_text(problem, PROBLEM_FULL).text) < PROBLEM_TEXT_SIZE - 1 ||
           refuse(error, "a problem's fields take at most %d characters", PROBLEM_TEXT_SIZE - 2);
}

bool problem_read(problem *problem, const char *text, error *error) {
    char copy[PROBLEM_TEXT_SIZE], *rest;
    if (!copy_text(copy, sizeof copy, text))
        return refuse(error, "a problem takes at most %d characters", PROBLEM_TEXT_SIZE - 1);
    char *word = strtok_r(copy, " \t\r\n", &rest);
    if (!problem_start(problem, word ? word : "", error)) return false;
    while ((word = strtok_r(NULL, " \t\r\n", &rest))) {
        problem->for_energy |= strcmp(word, ENERGY_MARK) == 0;
        if (strcmp(word, ENERGY_MARK) == 0) continue;
        char *value = strchr(word, '=');
        if (!value) return refuse(error, "expected name=value, not \"%s\"", word);
        *value++ = '\0';
        if (!assign(problem, word, value, error)) return false;
    }
    return true;
}

bool problem_parse(problem *problem, const char *text, error *error) {
    return problem_read(problem, text, error) && problem_complete(problem, error);
}

/* ---- Writing ---- */

void field_format(const field *field, char text[WORD_SIZE]) {
    if (field->type == FIELD_WORD) {
        copy_text(text, WORD_SIZE, field->word);
    } else if (field->type == FIELD_REAL) {
        format_real(field->real, text);
    } else if (field->low == field->high) {
        snprintf(text, WORD_SIZE, "%" PRId64, field->low);
    } else {
        snprintf(text, WORD_SIZE, "%" PRId64 "..%" PRId64, field->low, field->high);
    }
}

problem_words problem_text(const problem *problem, problem_form form) {
    static const problem_form first_form[] = {[FIELD_KEY] = PROBLEM_VARIANT,
                                              [FIELD_SIZE] = PROBLEM_SHAPE,
                                              [FIELD_CLASS] = PROBLEM_KEY,
                                              [FIELD_ARGUMENT] = PROBLEM_FULL};
    problem_words words;
    char *const text = words.text;
    int used = snprintf(text, PROBLEM_TEXT_SIZE, "%s", problem->name);
    /* A program's text for a user's kernel does not say which fields are keys. */
    const int count = problem->operation || form != PROBLEM_VARIANT ? problem->count : 0;
    for (int i = 0; i < count && used < PROBLEM_TEXT_SIZE; i++) {
        const field *field = &problem->fields[i];
        const field_spec *spec = field_spec_of(problem, field);
        char value[WORD_SIZE];
        field_format(field, value);
        if (form < first_form[field->role]) continue;
        if (spec && !spec->main && strcmp(value, spec->fallback ? spec->fallback : "0") == 0)
            continue;
        const bool looks_whole = !spec && field->type == FIELD_REAL && !strpbrk(value, ".e");
        used += snprintf(text + used, (size_t)(PROBLEM_TEXT_SIZE - used), " %s=%s%s", field->name,
                         value, looks_whole ? ".0" : "");
    }
    if (problem->for_energy && used < PROBLEM_TEXT_SIZE)
        snprintf(text + used, (size_t)(PROBLEM_TEXT_SIZE - used), " " ENERGY_MARK);
    return words;
}
