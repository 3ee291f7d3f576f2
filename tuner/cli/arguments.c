#include "tuner/cli/arguments.h"

#include "tuner/base/numbers.h"

#include <stdio.h>
#include <string.h>

typedef enum subject_need {
    NO_SUBJECT,
    MAY_NAME_OP,
    NEEDS_OP,
    NEEDS_FILE,
    NEEDS_FILES
} subject_need;

static const struct {
    const char *name, *usage, *summary;
    subject_need need;
} commands[] = {
    {"", "OP", "search for the fastest kernel, verify it and store it", NEEDS_OP},
    {"run", "run -- COMMAND...",
     "run a program on the winners, then tune what it spent its time in", NO_SUBJECT},
    {"best", "best OP", "show the stored winner, and how it matches", NEEDS_OP},
    {"list", "list [OP]", "list the stored winners", MAY_NAME_OP},
    {"compare", "compare [OP]", "time stored winners afresh beside the vendor's library",
     MAY_NAME_OP},
    {"export", "export OP", "write a kernel's CUDA, PTX, cubin and SASS, or winners as C",
     MAY_NAME_OP},
    {"explain", "explain OP",
     "show what a kernel uses, what limits it, and which parameters mattered", NEEDS_OP},
    {"report", "report", "write the database as one HTML page", NO_SUBJECT},
    {"space", "space OP", "count or list the valid candidates", NEEDS_OP},
    {"replay", "replay FILE.csv", "run a search against a recorded space, with no GPU", NEEDS_FILE},
    {"import", "import FILE.json", "write a space for another tuner's T1 file", NEEDS_FILE},
    {"doctor", "doctor", "check the driver, the libraries and the database", NO_SUBJECT},
    {"db check", "db check [OP]", "check the database, or whether it covers --shapes", MAY_NAME_OP},
    {"db export", "db export [OP]", "write the database, or one problem's trials, as text",
     MAY_NAME_OP},
    {"db import", "db import FILE...", "add what `db export` wrote", NEEDS_FILES},
    {"db merge", "db merge FILE...", "add other databases", NEEDS_FILES},
    {"db prune", "db prune", "drop the slower trials, and shrink the file", NO_SUBJECT}};

enum {
    TUNE = 1 << COMMAND_TUNE,
    RUN = 1 << COMMAND_RUN,
    BEST = 1 << COMMAND_BEST,
    LISTING = 1 << COMMAND_LIST,
    COMPARE = 1 << COMMAND_COMPARE,
    EXPORT = 1 << COMMAND_EXPORT,
    SPACE = 1 << COMMAND_SPACE,
    REPLAY = 1 << COMMAND_REPLAY,
    IMPORT = 1 << COMMAND_IMPORT,
    DOCTOR = 1 << COMMAND_DOCTOR,
    DB = 1 << COMMAND_DB_EXPORT,
    EXPLAIN = 1 << COMMAND_EXPLAIN,
    REPORT = 1 << COMMAND_REPORT,
    CHECK = 1 << COMMAND_DB_CHECK,
    ADD = 1 << COMMAND_DB_IMPORT | 1 << COMMAND_DB_MERGE,
    PRUNE = 1 << COMMAND_DB_PRUNE,
    OF_TABLES = TUNE | BEST | COMPARE | EXPORT | SPACE | CHECK,
    OF_PROBLEMS = OF_TABLES | EXPLAIN | DB
};

static const struct flag {
    const char *name, *value; /* no value for a switch */
    int commands;
    const char *help;
} flags[] = {
    {"space", "FILE", OF_PROBLEMS, "the Lua space; a built-in operation has its own"},
    {"set", "NAME=VALUE", OF_PROBLEMS, "a field of the problem; may be repeated"},
    {"shapes", "FILE", OF_TABLES,
     "a table with a problem per row, a PyTorch profiler trace, or a cuBLASLt log"},
    {"only", "LIST", OF_TABLES, "only the rows with these names or groups"},
    {"missed", "FILE", TUNE, "tune what a program recorded with TUNE_RECORD; needs no OP"},
    {"config", "A=1,B=2", TUNE | EXPORT | EXPLAIN | SPACE,
     "fix these parameters, as in family=simt,tile_m=128"},
    {"against", "A=1,B=2", EXPLAIN, "set another candidate beside it"},
    {"budget", "TIME", TUNE, "for each problem, final round included (10s)"},
    {"budget", "TIME", RUN, "for all of the program's problems (60s)"},
    {"for", "TIME", RUN, "interrupt the command after this long, as Ctrl-C would"},
    {"dynamic", NULL, RUN, "also tune ranges around the sizes that did not vary"},
    {"name", "TEXT", RUN, "what the report calls the program, in place of its command"},
    {"record", "FILE", RUN,
     "in place of a command: a file that TUNE_RUN named while a program ran"},
    {"max-trials", "N", TUNE | RUN | REPLAY, "stop after this many new candidates"},
    {"strategy", "NAME", TUNE | REPLAY, "model (the default), local, random or exhaustive"},
    {"seed", "N", TUNE | REPLAY, "of the search and the test data (0)"},
    {"no-priors", NULL, TUNE, "ignore other winners and the space's estimate"},
    {"no-resume", NULL, TUNE, "measure again what earlier runs have tried"},
    {"objective", "NAME", OF_PROBLEMS,
     "what a winner has least of: time (the default), or energy, whose budget is 60s"},
    {"cache", "cold|warm", TUNE | COMPARE | DB,
     "whether inputs are in the L2 cache when timed (cold)"},
    {"timing", "NAME", TUNE | COMPARE | DB,
     "interleaved (the default) times each launch behind another kernel; chained, behind itself; "
     "brief, roughly"},
    {"reference", "NAME", TUNE | COMPARE,
     "what results are checked against: vendor (the default) or plain, the f64 loop"},
    {"inputs", "A=a.npy,B=b.npy", TUNE, "for your own kernel: the contents of these buffers"},
    {"reference-socket", "FILE", TUNE,
     "for your own kernel: where a program answers as its reference"},
    {"timeout", "TIME", TUNE | RUN | COMPARE, "the longest that one launch may take (5s)"},
    {"compile-timeout", "TIME", TUNE | EXPORT | EXPLAIN,
     "the longest that one compilation may take (60s)"},
    {"jobs", "N", TUNE | RUN, "compiler processes (one fewer than the cores)"},
    {"dry-run", NULL, TUNE, "generate and compile only (8 candidates); needs no GPU with --arch"},
    {"arch", "sm_90a", TUNE | EXPORT | EXPLAIN | SPACE,
     "assume a typical GPU of this architecture"},
    {"gpu", "NAME", BEST | LISTING | EXPORT | EXPLAIN | REPORT | SPACE | CHECK | DB,
     "a GPU model in the database, in place of this machine's"},
    {"device", "N", OF_PROBLEMS | DOCTOR, "which GPU to use (0); to tune, also all"},
    {"device", "N", RUN, "which GPU to tune on (0)"},
    {"db", "FILE", OF_PROBLEMS | RUN | LISTING | DOCTOR | REPORT | ADD | PRUNE,
     "the database ($TUNE_DB, or ~/.local/share/tune/tune.db)"},
    {"out", "PATH", EXPORT, "the folder (kernel); for C, the two files' name without .c (kernels)"},
    {"out", "FILE", DB | REPORT | IMPORT, "where to write it, in place of standard output"},
    {"format", "NAME", EXPORT,
     "files (the default), or c for winners on every GPU, or those of --gpu A,B"},
    {"format", "NAME", COMPARE, "table (the default), markdown, csv or json"},
    {"format", "NAME", DB,
     "text (the default); csv or t4 for one problem's trials; priors for all winners"},
    {"by", "family", COMPARE, "time each family's best, and show its share of the vendor's speed"},
    {"fail-below", "RATIO", COMPARE, "exit with 1 if a speed-up is below this"},
    {"keep", "N", PRUNE, "the fastest trials to keep for each problem, GPU and family (10)"},
    {"dry-run", NULL, PRUNE, "only say what would go"},
    {"list", NULL, SPACE, "print every valid candidate"},
    {"why", NULL, SPACE, "show what each constraint removes"},
    {"repeats", "N", REPLAY, "searches to average over, each with its own seed (30)"},
    {"in-flight", "N", REPLAY, "proposals pending at a time, as in a real run (1)"},
    {"json", NULL,
     TUNE | RUN | BEST | LISTING | COMPARE | EXPORT | EXPLAIN | SPACE | REPLAY | DOCTOR | CHECK,
     "print one JSON object per line"},
    {"help", NULL, ~0, "show this"},
    {"version", NULL, 1 << COMMAND_NONE, "show the version"}};

/* ---- Parsing ---- */

static bool is_op(const char *word) {
    return operation_called(word) || strcmp(word, USER_KERNEL) == 0;
}

static bool takes(const arguments *arguments, const struct flag *flag) {
    return flag->commands >> arguments->command & 1;
}

static const operation *operation_with_flags(const arguments *arguments) {
    const bool of_problems = OF_PROBLEMS >> arguments->command & 1;
    return arguments->subject && of_problems ? operation_named(arguments->subject) : NULL;
}

static bool refuse_word(const char *word, bool as_command, error *error) {
    spelling spelling = {.typed = word};
    for (int i = 0; operations[i]; i++)
        spelling_offer(&spelling, operation_short_name(operations[i]));
    spelling_offer(&spelling, USER_KERNEL);
    for (int i = 1; as_command && i < COUNT_OF(commands); i++)
        spelling_offer(&spelling, i < COMMAND_DB_CHECK ? commands[i].name : "db");
    error_set(error, TUNE_BAD_ARGUMENT, "unknown %s \"%s\"", as_command ? "command" : "operation",
              word);
    spelling_advise(&spelling, "", error);
    if (!spelling.nearest) error_append(error, "; see `tune --help`");
    return false;
}

/* Takes the command and its subject from the start of `*next`. */
static bool parse_command(char ***next, arguments *arguments, error *error) {
    for (char **word = *next; *word && strcmp(*word, "--") != 0; word++)
        if (strncmp(*word, "--missed", 8) == 0) arguments->command = COMMAND_TUNE;
    if (!**next || ***next == '-') return true;
    const bool of_db = strcmp(**next, "db") == 0;
    const char *name = (*next)[of_db] ? (*next)[of_db] : "";
    if (of_db && (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0)) return ++*next, true;
    arguments->command = COMMAND_TUNE;
    for (int i = of_db ? COMMAND_DB_CHECK : 1; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name + (of_db ? strlen("db ") : 0)) == 0)
            arguments->command = (command)i;
    if (of_db && arguments->command == COMMAND_TUNE)
        return refuse(error, "usage: tune db check|export|import|merge|prune");
    *next += arguments->command == COMMAND_TUNE ? 0 : 1 + of_db;
    const subject_need need = commands[arguments->command].need;
    if ((need != MAY_NAME_OP && need != NEEDS_OP) || !**next || ***next == '-') return true;
    const char *word = *(*next)++;
    arguments->subject = operation_called(word) ? operation_called(word)->name : word;
    return is_op(word) || refuse_word(word, arguments->command == COMMAND_TUNE, error);
}

static void replace_all(char *text, char from, char to) {
    while ((text = strchr(text, from))) *text = to;
}

static bool refuse_flag(const arguments *arguments, const char *name, error *error) {
    const operation *operation = operation_with_flags(arguments);
    spelling spelling = {.typed = name};
    bool exists = false;
    for (int i = 0; i < COUNT_OF(flags); i++) {
        if (takes(arguments, &flags[i])) spelling_offer(&spelling, flags[i].name);
        exists = exists || strcmp(flags[i].name, name) == 0;
    }
    for (int i = 0; operation && operation->fields[i].name; i++)
        spelling_offer(&spelling, operation->fields[i].name);
    if (exists) return refuse(error, "this command does not take --%s; see its --help", name);
    error_set(error, TUNE_BAD_ARGUMENT, "unknown flag --%s", name);
    spelling_advise(&spelling, "--", error);
    if (!spelling.nearest) error_append(error, "; see --help");
    return false;
}

/* Paths need not be UTF-8. */
static bool record(json_t *object, const char *prefix, const char *name, const char *value,
                   error *error) {
    if (json_object_get(object, name)) return refuse(error, "%s%s is given twice", prefix, name);
    json_object_set_new_nocheck(object, name, json_string_nocheck(value));
    return true;
}

static bool record_assignment(arguments *arguments, const char *assignment, error *error) {
    char *name = duplicate_text(assignment), *value = name;
    strsep(&value, "=");
    const bool ok = value ? record(arguments->fields, "", name, value, error)
                          : refuse(error, "--set takes name=value, not \"%s\"", assignment);
    free(name);
    return ok;
}

/* `name` is the flag without its dashes, and `*next` the words that follow. */
static bool parse_flag(arguments *arguments, char *name, char ***next, error *error) {
    const operation *operation = operation_with_flags(arguments);
    char *value = name;
    strsep(&value, "=");
    const struct flag *flag = NULL;
    const field_spec *field = NULL;
    replace_all(name, '-', '_');
    for (int i = 0; operation && operation->fields[i].name; i++)
        if (strcmp(operation->fields[i].name, name) == 0) field = &operation->fields[i];
    replace_all(name, '_', '-');
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (takes(arguments, &flags[i]) && strcmp(flags[i].name, name) == 0) flag = &flags[i];
    if (!flag && !field) return refuse_flag(arguments, name, error);

    const bool has_value = field || flag->value;
    if (has_value && !value && **next && strncmp(**next, "--", 2) != 0) value = *(*next)++;
    const bool is_switch = field && field_is_switch(field);
    if (is_switch && !value) return record(arguments->fields, "--", field->name, "1", error);
    if (has_value ? !value || !*value : value != NULL)
        return refuse(error, "--%s %s value", name, has_value ? "needs a" : "takes no");
    if (field) return record(arguments->fields, "--", field->name, value, error);
    if (strcmp(name, "set") == 0) return record_assignment(arguments, value, error);
    return record(arguments->flags, "--", name, has_value ? value : "", error);
}

bool arguments_parse(char **next, arguments *arguments, error *error) {
    *arguments = (struct arguments){
        .command = COMMAND_NONE, .words = next, .flags = json_object(), .fields = json_object()};
    bool ok = parse_command(&next, arguments, error);
    const subject_need need =
        arguments->command == COMMAND_NONE ? NO_SUBJECT : commands[arguments->command].need;
    while (ok && *next) {
        const char *word = *next++;
        if (strcmp(word, "-h") == 0) word = "--help";
        if (arguments->command == COMMAND_RUN && (*word != '-' || strcmp(word, "--") == 0)) {
            arguments->command_words = *word == '-' ? next : next - 1;
            break;
        }
        if (strncmp(word, "--", 2) != 0) {
            if (need != NEEDS_FILES && (need != NEEDS_FILE || arguments->files.count > 0))
                return refuse(error, "unexpected \"%s\"; flags start with --", word);
            LIST_ADD(arguments->files, word);
            continue;
        }
        auto_free char *name = duplicate_text(word + 2);
        ok = parse_flag(arguments, name, &next, error);
    }
    if (!ok || arguments->subject || arguments->files.count > 0 || flag_text(arguments, "help") ||
        flag_text(arguments, "missed"))
        return ok;
    return need < NEEDS_OP || refuse(error, "usage: tune %s [flags]; see `tune --help`",
                                     commands[arguments->command].usage);
}

void arguments_free(arguments *arguments) {
    free(arguments->files.items);
    json_decref(arguments->flags);
    json_decref(arguments->fields);
}

/* ---- Values ---- */

const char *flag_text(const arguments *arguments, const char *name) {
    return json_string_value(json_object_get(arguments->flags, name));
}

bool flag_integer(const arguments *arguments, const char *name, int low, int high, int *value,
                  error *error) {
    const char *text = flag_text(arguments, name);
    int64_t parsed;
    char plain[WORD_SIZE];
    if (!text) return true;
    if (!number_plain(&(notation){.separator = ','}, name, text, true, plain, error)) return false;
    if (!parse_whole(plain, &parsed) || parsed < low || parsed > high)
        return refuse(error, "--%s must be a whole number from %d to %d, not \"%s\"", name, low,
                      high, text);
    *value = (int)parsed;
    return true;
}

bool names_all_devices(const arguments *arguments) {
    return arguments->command == COMMAND_TUNE &&
           strcmp(get_text(arguments->flags, "device"), "all") == 0;
}

bool flag_device(const arguments *arguments, int *ordinal, error *error) {
    return names_all_devices(arguments) ||
           flag_integer(arguments, "device", 0, 1023, ordinal, error);
}

bool flag_seconds(const arguments *arguments, const char *name, double *value, error *error) {
    static const char *const units[] = {"", "s", "ms", "m", "min", "h", NULL};
    static const double seconds[] = {1, 1, 1e-3, 60, 60, 3600};
    const char *text = flag_text(arguments, name);
    if (!text) return true;
    char *end;
    const double number = strtod(text, &end);
    const int unit = word_index(units, end + strspn(end, " "));
    if (unit < 0 || !(number * seconds[unit] >= 1e-3 && number * seconds[unit] <= 1e7))
        return refuse(error, "--%s must be a time such as 500ms, 10s or 2m, not \"%s\"", name,
                      text);
    *value = number * seconds[unit];
    return true;
}

bool flag_choice(const arguments *arguments, const char *name, const char *const *choices,
                 int *value, error *error) {
    const char *text = flag_text(arguments, name);
    if (!text) return true;
    *value = word_index(choices, text);
    if (*value >= 0) return true;
    error_set(error, TUNE_BAD_ARGUMENT, "--%s must be one of ", name);
    for (int i = 0; choices[i]; i++) error_append(error, "%s, ", choices[i]);
    error_append(error, "not \"%s\"", text);
    return false;
}

/* ---- Help ---- */

static void print_flag(const char *name, const char *value, const char *help) {
    auto_free char *dashed = duplicate_text(name);
    replace_all(dashed, '_', '-');
    printf("  --%s %-*s %s", dashed, 21 - (int)strlen(name), value ? value : "", help);
}

static void print_problem_flags(const operation *operation) {
    printf("\n%s: %s\nA size is a number, or a range such as 1..64 that one kernel must serve.\n",
           operation_short_name(operation), operation->summary);
    for (const field_spec *spec = operation->fields; spec->name; spec++) {
        print_flag(spec->name,
                   spec->type == FIELD_WORD   ? "WORD"
                   : spec->type == FIELD_REAL ? "X"
                                              : "N",
                   spec->help);
        for (int i = 0; spec->choices && spec->choices[i].word; i++)
            printf("%s %s", i ? "," : ":", spec->choices[i].word);
        if (spec->fallback) printf(" (%s)", spec->fallback);
        printf("\n");
    }
}

static void print_overview(void) {
    printf("tune generates CUDA kernels for your shapes and GPU, verifies them, and keeps the "
           "fastest.\n\n");
    for (int i = 0; i < COUNT_OF(commands); i++)
        printf("  tune %-17s %s\n", commands[i].usage, commands[i].summary);
    printf("  tune %-17s %s\n", "--missed FILE", "tune what a program recorded with TUNE_RECORD");
    printf("\nOP is one of:\n");
    for (int i = 0; operations[i]; i++)
        printf("  %-22s %s\n", operation_short_name(operations[i]), operations[i]->summary);
    printf("  %-22s your own, described by --space FILE\n\n"
           "For example:\n  tune gemm --m 4096 --n 4096 --k 4096 --dtype bf16 --layout nt\n\n"
           "Add --help to a command for its flags; `tune --version` shows the version.\n"
           "Exit status: 0 done, 1 no result, 2 bad input, 3 no GPU or a missing library, 130 "
           "interrupted.\n",
           USER_KERNEL);
}

void arguments_print_help(const arguments *arguments) {
    if (arguments->command == COMMAND_NONE) {
        print_overview();
        return;
    }
    const operation *operation = operation_with_flags(arguments);
    const char *subject = operation ? operation_short_name(operation) : arguments->subject;
    printf("tune %s [flags]: %s\n\n",
           arguments->command == COMMAND_TUNE && subject ? subject
                                                         : commands[arguments->command].usage,
           commands[arguments->command].summary);
    for (int i = 0; i < COUNT_OF(flags); i++) {
        if (!takes(arguments, &flags[i])) continue;
        print_flag(flags[i].name, flags[i].value, flags[i].help);
        printf("\n");
    }
    if (operation) print_problem_flags(operation);
}
