/* A problem: an operation and values for its fields. One table per operation lists the fields;
 * flags, CSV columns, keys, JSON and help all derive from it. */
#ifndef RUNTIME_PROBLEM_H
#define RUNTIME_PROBLEM_H

#include "runtime/dtypes.h"
#include "runtime/base/words.h"

enum { MAX_FIELDS = 32, WORD_SIZE = 64, PROBLEM_TEXT_SIZE = 1024 };

typedef enum field_type { FIELD_INTEGER, FIELD_REAL, FIELD_WORD } field_type;

typedef enum field_role {
    FIELD_SIZE,    /* a constant or a range; a kernel serves any size inside its own */
    FIELD_KEY,     /* a kernel serves only its own value */
    FIELD_CLASS,   /* such as an alignment; a kernel serves its own value and any larger one */
    FIELD_ARGUMENT /* passed at launch; selects no kernel */
} field_role;

typedef struct field_spec {
    const char *name;
    field_role role;
    field_type type;
    const char *fallback;
    int64_t low, high;        /* limits of an integer */
    const char *const *words; /* choices of a word, or NULL for any */
    /* Always part of the key, and for sizes: given all together or not at all. Other fields are
     * left out of the key at their fallback, so that adding one changes no stored key. */
    bool main;
    const char *help;
} field_spec;

typedef struct field {
    char name[NAME_SIZE];
    field_role role;
    field_type type;
    bool given;
    int64_t low, high; /* equal unless the field is a range; a word's position in its choices */
    double real;
    char word[WORD_SIZE];
} field;

typedef struct problem problem;

enum { MAX_STOCK_KINDS = 4 };

/* A buffer that the library makes when a launch leaves it out, such as a Hann window. */
typedef struct stock_buffer {
    const char *name; /* NULL if there is none */
    int kind;
    size_t count;
    void (*make)(int kind, size_t count, float *values);
} stock_buffer;

typedef struct operation {
    const char *name, *summary;
    const field_spec *specs;
    int spec_count;
    /* Checks the fields against each other and derives the classes. */
    bool (*complete)(problem *problem, error *error);
    stock_buffer (*stock)(const problem *problem); /* may be NULL */
} operation;

/* Plain data: copy it freely. */
struct problem {
    const operation *operation; /* NULL for a user's own kernel, whose space declares the fields */
    char name[NAME_SIZE];
    int count;
    field fields[MAX_FIELDS];
};

/* The built-in operations, ending with NULL. */
extern const operation *const operations[];
const operation *operation_named(const char *name);

/* Starts a built-in operation's default problem, or one with no fields under any other name. */
bool problem_start(problem *problem, const char *name, error *error);

/* Adds a field to a user's problem. `text` is its default and, unless `word`, tells its type. */
bool problem_declare(problem *problem, const char *name, const char *text, bool word, error *error);

bool problem_set(problem *problem, const char *name, const char *text, error *error);

/* Call once the fields are set. */
bool problem_complete(problem *problem, error *error);

/* For an operation's `complete`: whether the field is an alignment that suits the type. */
bool check_alignment(const problem *problem, const char *name, tune_dtype dtype, error *error);

/* Reads and completes "gemm m=1..64 n=4096 k=4096 dtype=bf16". */
bool problem_parse(problem *problem, const char *text, error *error);

/* NULL if there is no such field. */
const field *problem_field(const problem *problem, const char *name);

/* Of a field that exists. A range gives its largest value. */
int64_t problem_integer(const problem *problem, const char *name);

/* Gives an existing field a value, unchecked. */
void problem_put_integer(problem *problem, const char *name, int64_t value);
void problem_put_real(problem *problem, const char *name, double value);

bool problem_is_ranged(const problem *problem);

/* An integer argument at the lowest value of its spec stands for one that the plan works out. */
bool field_is_unset(const problem *problem, const field *field);

/* What each form of a problem's text holds; each has all that the one before it has. */
typedef enum problem_form {
    PROBLEM_VARIANT, /* the keys: problems that agree here differ in size alone */
    PROBLEM_SHAPE,   /* the sizes */
    PROBLEM_KEY,     /* the classes: the identity of a winner */
    PROBLEM_FULL     /* the arguments: problem_parse gives the problem back */
} problem_form;

void problem_format(const problem *problem, problem_form form, char text[PROBLEM_TEXT_SIZE]);
void field_format(const field *field, char text[WORD_SIZE]);

/* Whether a kernel verified for `tuned` is valid for all of `wanted`. */
bool problem_serves(const problem *tuned, const problem *wanted);

/* How unlike two problems are: the sum over their sizes of the squared log2 ratio, plus a
 * penalty for each other key or class that differs. */
double problem_distance(const problem *a, const problem *b);

#endif
