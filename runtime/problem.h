/* A problem: an operation and values for its fields. */
#pragma once

#include "runtime/ops/operation.h"
#include "runtime/plan/binding.h"

enum { WORD_SIZE = 64, PROBLEM_TEXT_SIZE = 1024 };

#define ENERGY_MARK "+energy"

typedef struct field {
    char name[NAME_SIZE];
    field_role role;
    field_type type;
    bool given;
    int64_t low, high; /* equal unless the field is a range; a word's code */
    double real;
    char word[WORD_SIZE];
} field;

/* Plain data: copy it freely. */
struct problem {
    const operation *operation; /* NULL for a user's own kernel, whose space declares the fields */
    char name[NAME_SIZE];
    bool for_energy; /* its winner takes the least energy, not time; its text ends in ENERGY_MARK */
    int count;
    field fields[MAX_FIELDS];
};

/* Starts a built-in operation's default problem, or one with no fields under any other name. */
bool problem_start(problem *problem, const char *name, error *error);

/* Adds a field to a user's problem. `text` is its default and, unless `word`, tells its type. */
bool problem_declare(problem *problem, const char *name, const char *text, bool word, error *error);

bool problem_set(problem *problem, const char *name, const char *text, error *error);

/* Sets a field that is not given yet from an integer or a real. An integer may be a word's code. */
bool problem_take(problem *problem, const tune_argument *argument, error *error);

/* Gives an argument of a built-in operation the plainest value that leaves the key as it is. */
void problem_reset(problem *problem, const char *name);

/* Call once the fields are set. */
bool problem_complete(problem *problem, error *error);

/* Reads "gemm m=1..64 n=4096 k=4096 dtype=bf16". problem_parse also completes it. */
bool problem_read(problem *problem, const char *text, error *error);
bool problem_parse(problem *problem, const char *text, error *error);

/* NULL if there is no such field. */
const field *problem_field(const problem *problem, const char *name);

/* The field's index, or -1 if there is no such field. */
int problem_place(const problem *problem, const char *name);

/* Of a field that exists. A range gives its largest value. */
int64_t problem_integer(const problem *problem, const char *name);

/* The value of a descriptor's formula, such as the name of a derived size. Ranges give their
 * largest value, and an overflow gives INT64_MAX. */
int64_t problem_size(const problem *problem, const char *formula);

/* Gives an existing field a value, unchecked. */
void problem_put_integer(problem *problem, const char *name, int64_t value);
void problem_put_real(problem *problem, const char *name, double value);

bool problem_is_ranged(const problem *problem);

/* NULL for a field of a user's own kernel. */
const field_spec *field_spec_of(const problem *problem, const field *field);

static inline bool field_is_switch(const field_spec *spec) {
    return spec->type == FIELD_INTEGER && spec->high == 1;
}

/* An integer argument at the lowest value of its spec stands for one that the plan works out. */
bool field_is_unset(const problem *problem, const field *field);

/* Gives the plan's inputs the problem's constant sizes, and the arguments that have a value. */
void problem_bind(const problem *problem, const plan *plan, binding *binding);

/* What each form of a problem's text holds; each has all that the one before it has. */
typedef enum problem_form {
    PROBLEM_VARIANT, /* the keys: problems that agree here differ in size alone */
    PROBLEM_SHAPE,   /* the sizes */
    PROBLEM_KEY,     /* the classes: the identity of a winner */
    PROBLEM_FULL     /* the arguments: problem_parse gives the problem back */
} problem_form;

typedef struct problem_words {
    char text[PROBLEM_TEXT_SIZE];
} problem_words;

problem_words problem_text(const problem *problem, problem_form form);
void field_format(const field *field, char text[WORD_SIZE]);
