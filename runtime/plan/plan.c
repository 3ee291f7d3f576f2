#include "runtime/plan/plan.h"

#include <stdlib.h>
#include <string.h>

typedef struct reader {
    plan *plan;
    char *rest; /* of the current line */
    bool ended;
    error *error;
} reader;

int plan_input_named(const plan *plan, const char *name) {
    for (int i = 0; i < plan->input_count; i++)
        if (plan->inputs[i].name[0] == name[0] && strcmp(plan->inputs[i].name, name) == 0) return i;
    return -1;
}

static int input_of_type(const plan *plan, const char *name, tune_argument_type type) {
    const int index = plan_input_named(plan, name);
    return index >= 0 && plan->inputs[index].type == type ? index : -1;
}

static int integer_input(const void *plan, const char *name) {
    return input_of_type(plan, name, TUNE_INTEGER);
}

/* ---- Words ---- */

/* Empty at the end of the line. */
static char *next_word(reader *reader) {
    char *word = reader->rest + strspn(reader->rest, " ");
    reader->rest = word + strcspn(word, " ");
    if (*reader->rest) *reader->rest++ = '\0';
    return word;
}

static bool read_number(reader *reader, int64_t low, int64_t high, int64_t *value) {
    const char *word = next_word(reader);
    return (parse_integer(word, value) && *value >= low && *value <= high) ||
           refuse(reader->error, "expected a number from %lld to %lld, not \"%.40s\"",
                  (long long)low, (long long)high, word);
}

static bool read_int(reader *reader, int low, int high, int *value) {
    int64_t wide;
    if (!read_number(reader, low, high, &wide)) return false;
    *value = (int)wide;
    return true;
}

static bool read_choice(reader *reader, const char *const *choices, int *index) {
    const char *word = next_word(reader);
    *index = word_index(choices, word);
    return *index >= 0 || refuse(reader->error, "unexpected \"%.40s\"", word);
}

static bool read_expressions(reader *reader, int count, expression *parsed) {
    for (int i = 0; i < count; i++)
        if (!expression_parse(&reader->plan->expressions, next_word(reader), integer_input,
                              reader->plan, &parsed[i], reader->error))
            return false;
    return true;
}

static bool read_address(reader *reader, plan_address *address) {
    const plan *plan = reader->plan;
    const char *name = next_word(reader);
    *address = (plan_address){IN_BUFFER, input_of_type(plan, name, TUNE_BUFFER), 0};
    if (strcmp(name, "workspace") == 0) *address = (plan_address){IN_WORKSPACE, 0, 0};
    for (int i = 0; i < plan->table_count; i++)
        if (strcmp(name, plan->tables[i].name) == 0) *address = (plan_address){IN_TABLE, i, 0};
    if (address->index < 0) return refuse(reader->error, "no buffer is named \"%.40s\"", name);
    return read_expressions(reader, 1, &address->offset);
}

static bool has_room(reader *reader, int count, int limit, const char *things) {
    return count < limit || refuse(reader->error, "more than %d %s", limit, things);
}

/* ---- Declarations ---- */

static bool read_conditions(reader *reader, plan_input *input) {
    static const char *const needs[] = {"required", "optional", "default", NULL};
    static const char *const conditions[] = {"any", "zero", "nonzero", NULL};
    int choice = 0;
    if (input->type == TUNE_BUFFER) return read_number(reader, 1, 1 << 20, &input->multiple);
    if (input->type == TUNE_INTEGER) {
        const bool ok = read_expressions(reader, 1, &input->low) &&
                        read_expressions(reader, 1, &input->high) &&
                        read_number(reader, 1, 1 << 20, &input->multiple) &&
                        read_choice(reader, needs, &choice);
        input->optional = choice > 0;
        input->usual = input->low;
        return ok && (choice < 2 || read_expressions(reader, 1, &input->usual));
    }
    if (!parse_real(next_word(reader), &input->real))
        return refuse(reader->error, "expected a default value");
    if (!read_choice(reader, conditions, &choice)) return false;
    input->optional = true;
    input->condition = (real_condition)choice;
    return true;
}

static bool read_input(reader *reader, int type) {
    plan *plan = reader->plan;
    const char *name = next_word(reader);
    if (!has_room(reader, plan->input_count, MAX_INPUTS, "inputs")) return false;
    if (!is_name(name) || plan_input_named(plan, name) >= 0)
        return refuse(reader->error, "\"%.40s\" is not a new name", name);
    plan_input *input = &plan->inputs[plan->input_count];
    copy_text(input->name, NAME_SIZE, name);
    input->type = (tune_argument_type)type;
    if (!read_conditions(reader, input)) return false;
    plan->input_count++;
    return true;
}

static bool read_workspace(reader *reader, int unused) {
    (void)unused;
    int64_t bytes, zeroed;
    if (!read_number(reader, 0, 1LL << 48, &bytes) || !read_number(reader, 0, bytes, &zeroed))
        return false;
    reader->plan->workspace_bytes = (size_t)bytes;
    reader->plan->zeroed_bytes = (size_t)zeroed;
    return true;
}

static int hex_value(char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; }

static bool read_table(reader *reader, int unused) {
    (void)unused;
    plan *plan = reader->plan;
    if (!has_room(reader, plan->table_count, MAX_TABLES, "tables")) return false;
    const char *name = next_word(reader);
    char *hex = next_word(reader);
    const size_t digits = strspn(hex, "0123456789abcdef");
    if (digits == 0 || digits % 2 || hex[digits])
        return refuse(reader->error, "expected a name and bytes in hexadecimal");
    unsigned char *data = (unsigned char *)hex;
    for (size_t i = 0; i < digits / 2; i++)
        data[i] = (unsigned char)(16 * hex_value(hex[2 * i]) + hex_value(hex[2 * i + 1]));
    plan->tables[plan->table_count++] = (plan_table){name, data, digits / 2};
    return true;
}

/* ---- Steps ---- */

static bool read_step(reader *reader, int kind) {
    plan *plan = reader->plan;
    if (!has_room(reader, plan->step_count, MAX_STEPS, "steps")) return false;
    plan_step *step = &plan->steps[plan->step_count++];
    step->kind = kind;
    step->carveout = -1;
    if (kind != STEP_MEMSET) step->symbol = next_word(reader);
    if (kind == STEP_LAUNCH)
        return read_expressions(reader, 3, step->grid) &&
               read_expressions(reader, 3, step->block) &&
               read_expressions(reader, 1, &step->shared_bytes);
    return read_address(reader, &step->address) && read_expressions(reader, 1, &step->bytes) &&
           (kind == STEP_COPY || read_int(reader, 0, 255, &step->fill));
}

static plan_step *current_launch(reader *reader) {
    plan *plan = reader->plan;
    if (plan->step_count > 0 && plan->steps[plan->step_count - 1].kind == STEP_LAUNCH)
        return &plan->steps[plan->step_count - 1];
    error_set(reader->error, TUNE_BAD_PLAN, "this line must follow a launch");
    return NULL;
}

enum { CLUSTER, CARVEOUT, COOPERATIVE, PROGRAMMATIC };

static bool read_attribute(reader *reader, int attribute) {
    plan_step *step = current_launch(reader);
    if (!step) return false;
    if (attribute == CLUSTER) return read_expressions(reader, 3, step->cluster);
    if (attribute == CARVEOUT) return read_int(reader, 0, 100, &step->carveout);
    *(attribute == COOPERATIVE ? &step->cooperative : &step->programmatic) = true;
    return true;
}

static bool read_tensor_map(reader *reader, int *index) {
    static const char *const sizes[] = {"1", "2", "4", "8", "tf32", NULL};
    static const char *const fetches[] = {"0", "64", "128", "256", NULL};
    static const char *const swizzles[] = {"0", "32", "64", "128", NULL};
    plan *plan = reader->plan;
    if (!has_room(reader, plan->tensor_map_count, MAX_TENSOR_MAPS, "tensor maps")) return false;
    *index = plan->tensor_map_count++;
    plan_tensor_map *map = &plan->tensor_maps[*index];
    return read_address(reader, &map->base) && read_choice(reader, sizes, &map->element) &&
           read_choice(reader, swizzles, &map->swizzle) &&
           read_choice(reader, fetches, &map->l2_fetch) &&
           read_int(reader, 1, MAX_RANK, &map->rank) &&
           read_expressions(reader, map->rank, map->extent) &&
           read_expressions(reader, map->rank - 1, map->stride) &&
           read_expressions(reader, map->rank, map->box) &&
           read_expressions(reader, map->rank, map->step);
}

static bool read_argument(reader *reader, int kind) {
    plan_step *step = current_launch(reader);
    if (!step || !has_room(reader, step->argument_count, MAX_ARGUMENTS, "arguments")) return false;
    plan_argument *argument = &step->arguments[step->argument_count++];
    argument->kind = (argument_kind)kind;
    if (kind == PASS_POINTER) return read_address(reader, &argument->address);
    if (kind == PASS_TENSOR_MAP) return read_tensor_map(reader, &argument->index);
    if (kind != PASS_F32 && kind != PASS_F64)
        return read_expressions(reader, 1, &argument->integer);
    const char *word = next_word(reader);
    argument->index = input_of_type(reader->plan, word, TUNE_REAL);
    return argument->index >= 0 || parse_real(word, &argument->real) ||
           refuse(reader->error, "\"%.40s\" is not a known real", word);
}

/* ---- Lines ---- */

static bool read_end(reader *reader, int unused) {
    (void)unused;
    reader->ended = true;
    return reader->plan->step_count > 0 || refuse(reader->error, "there are no steps");
}

static bool read_version(reader *reader) {
    int version;
    if (strcmp(next_word(reader), "plan") != 0 || !read_int(reader, 1, INT32_MAX, &version))
        return refuse(reader->error, "this is not a plan");
    return version <= PLAN_VERSION ||
           refuse(reader->error, "version %d needs a later release of tune", version);
}

static bool read_statement(reader *reader) {
    static const struct {
        const char *keyword;
        bool (*read)(struct reader *, int);
        int variant;
    } statements[] = {{"buffer", read_input, TUNE_BUFFER},
                      {"integer", read_input, TUNE_INTEGER},
                      {"real", read_input, TUNE_REAL},
                      {"workspace", read_workspace, 0},
                      {"table", read_table, 0},
                      {"launch", read_step, STEP_LAUNCH},
                      {"memset", read_step, STEP_MEMSET},
                      {"copy", read_step, STEP_COPY},
                      {"cluster", read_attribute, CLUSTER},
                      {"carveout", read_attribute, CARVEOUT},
                      {"cooperative", read_attribute, COOPERATIVE},
                      {"programmatic", read_attribute, PROGRAMMATIC},
                      {"pointer", read_argument, PASS_POINTER},
                      {"tensor_map", read_argument, PASS_TENSOR_MAP},
                      {"i32", read_argument, PASS_I32},
                      {"u32", read_argument, PASS_U32},
                      {"i64", read_argument, PASS_I64},
                      {"u64", read_argument, PASS_U64},
                      {"f32", read_argument, PASS_F32},
                      {"f64", read_argument, PASS_F64},
                      {"end", read_end, 0}};
    const char *keyword = next_word(reader);
    for (int i = 0; i < COUNT_OF(statements) && !reader->ended; i++)
        if (strcmp(keyword, statements[i].keyword) == 0)
            return statements[i].read(reader, statements[i].variant);
    return refuse(reader->error, "unexpected \"%.40s\"", keyword);
}

static bool read_lines(plan *plan, error *error) {
    reader reader = {.plan = plan, .error = error};
    char *rest = plan->storage;
    for (int line = 1; rest && *rest; line++) {
        reader.rest = strsep(&rest, "\n");
        if (!(line == 1 ? read_version(&reader) : read_statement(&reader)))
            return fail_in(error, "plan, line %d: ", line);
        if (*next_word(&reader)) return refuse(error, "plan, line %d: too many words", line);
    }
    return reader.ended || refuse(error, "the plan is cut short");
}

plan *plan_parse(const char *text, error *error) {
    plan *plan = calloc(1, sizeof *plan);
    if (plan) plan->storage = strdup(text);
    if (plan && plan->storage ? read_lines(plan, error) : fail_memory(error)) return plan;
    if (error->status != TUNE_OUT_OF_MEMORY) error->status = TUNE_BAD_PLAN;
    plan_free(plan);
    return NULL;
}

void plan_free(plan *plan) {
    if (!plan) return;
    expression_pool_free(&plan->expressions);
    free(plan->storage);
    free(plan);
}
