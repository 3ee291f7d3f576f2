#include "tuner/export/launchers.h"

#include "tuner/base/files.h"
#include "tuner/base/form.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* ---- Names ---- */

static char *identifier(const char *text, int (*change_case)(int)) {
    char *name = duplicate_text(text), *end = name;
    for (; *text; text++) {
        if (isalnum((unsigned char)*text)) {
            *end++ = (char)change_case((unsigned char)*text);
        } else if (*text != '=' && end > name && end[-1] != '_') {
            *end++ = '_';
        }
    }
    *end = '\0';
    return name;
}

/* Takes the name and that of its struct, if both are free. */
static bool claim(launchers *launchers, const char *name) {
    auto_free char *args = formatted("%s_args", name);
    const bool is_free = !json_object_get(launchers->identifiers, name) &&
                         !json_object_get(launchers->identifiers, args);
    if (is_free) put_flag(launchers->identifiers, name, true);
    if (is_free) put_flag(launchers->identifiers, args, true);
    return is_free;
}

static void claim_fixed_names(launchers *launchers) {
    static const char *const endings[] = {"", "_load", "_unload"};
    launchers->identifiers = json_object();
    for (int i = 0; i < COUNT_OF(endings); i++) {
        auto_free char *name = formatted("%s%s", launchers->name, endings[i]);
        put_flag(launchers->identifiers, name, true);
    }
}

static char *new_function_name(launchers *launchers, const char *label) {
    char *plain = identifier(label, tolower), *name = formatted("%s_%s", launchers->name, plain);
    for (int number = 2; !claim(launchers, name); number++) {
        free(name);
        name = formatted("%s_%s_%d", launchers->name, plain, number);
    }
    free(plain);
    return name;
}

/* The header is read as C and as C++. */
bool launcher_is_keyword(const char *name) {
    static const char keywords[] =
        " NULL alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t"
        " char32_t char8_t class co_await co_return co_yield compl concept const const_cast"
        " consteval constexpr constinit continue decltype default delete do double dynamic_cast"
        " else enum errno explicit export extern false float for friend goto if inline int int64_t"
        " linux long mutable namespace new noexcept not not_eq nullptr operator or or_eq private"
        " protected public register reinterpret_cast requires restrict return short signed sizeof"
        " static static_assert static_cast struct switch template this thread_local throw true try"
        " typedef typeid typename typeof union unix unsigned using virtual void volatile wchar_t"
        " while xor xor_eq ";
    char word[WORD_SIZE + 2];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(keywords, word);
}

bool launcher_member(const plan *plan, const plan_input *input, char name[WORD_SIZE]) {
    copy_text(name, WORD_SIZE, input->name);
    for (size_t length = strlen(name);
         launcher_is_keyword(name) ||
         (length > strlen(input->name) && plan_input_named(plan, name) >= 0);
         name[++length] = '\0')
        name[length] = '_';
    if (input->type != TUNE_INTEGER || !input->optional) return true;
    const expression_node *low = &plan->expressions.nodes[input->low - 1],
                          *high = &plan->expressions.nodes[input->high - 1];
    return low->kind != NODE_CONSTANT || high->kind != NODE_CONSTANT || low->value != high->value;
}

/* ---- Writing ---- */

/* Nothing from a user may end the comment. */
static void add_comment(text *out, const char *first, const char *second) {
    auto_free char *words = formatted("%s%s%s", first, *second ? ": " : "", second);
    for (char *each = words; (each = strpbrk(each, "*\n"));) *each = ' ';
    text_add(out, "/* %s */\n", words);
}

static void add_string(text *out, const char *string) {
    text_add(out, "\n     \"");
    for (const unsigned char *next = (const unsigned char *)string; *next; next++) {
        if (*next == '\n') {
            text_add(out, next[1] ? "\\n\"\n     \"" : "\\n");
        } else if (*next < ' ' || *next > '~' || strchr("\"\\?", *next)) {
            text_add(out, "\\%03o", *next);
        } else {
            text_add_bytes(out, next, 1);
        }
    }
    text_add(out, "\"");
}

static void add_variant(launchers *launchers, const variant *variant) {
    const candidate *candidate = variant->candidate;
    const int number = ++launchers->variants;
    add_comment(&launchers->cubins, variant->gpu.name, candidate->config);
    text_add(&launchers->cubins, "static _Alignas(16) const unsigned char exported_cubin_%d[] = {",
             number);
    for (size_t i = 0; i < candidate->cubin.length; i++)
        text_add(&launchers->cubins, "%s%u,", i % 32 ? "" : "\n    ",
                 (unsigned char)candidate->cubin.data[i]);
    text_add(&launchers->cubins, "};\n\n");
    text_add(&launchers->table, "    {%d, %d, %d,", launchers->problems, variant->gpu.capability,
             variant->gpu.multiprocessors);
    add_string(&launchers->table, candidate->plan);
    text_add(&launchers->table, ",\n     exported_cubin_%d},\n", number);
}

/* Each of these gets a piece for each of the plan's inputs. */
typedef struct members {
    text declarations, defaults, arguments;
} members;

static members members_of(const plan *plan) {
    static const struct {
        const char *c_type, *type, *field, *usual;
    } kinds[] = {[TUNE_BUFFER] = {"const void *", "TUNE_BUFFER", "buffer", "NULL"},
                 [TUNE_INTEGER] = {"int64_t ", "TUNE_INTEGER", "integer", "-1"},
                 [TUNE_REAL] = {"double ", "TUNE_REAL", "real", NULL}};
    members all = {0};
    for (const plan_input *input = plan->inputs; input < plan->inputs + plan->input_count;
         input++) {
        char name[WORD_SIZE], real[NUMBER_SIZE];
        if (!launcher_member(plan, input, name)) continue;
        format_real(input->real, real);
        text_add(&all.declarations, "    %s%s;\n", kinds[input->type].c_type, name);
        text_add(&all.defaults, "%s%s", all.defaults.length ? ", " : "",
                 input->type == TUNE_REAL ? real : kinds[input->type].usual);
        text_add(&all.arguments, "        {\"%s\", %s, .%s = args->%s},\n", input->name,
                 kinds[input->type].type, kinds[input->type].field, name);
    }
    return all;
}

static void add_function(launchers *launchers, const char *label, const members *members,
                         size_t workspace_bytes) {
    auto_free char *function = new_function_name(launchers, label),
                   *macro = identifier(function, toupper);
    auto_free char *head = formatted(
        "CUresult %s(const %s *all, const %s_args *args,\n    void *workspace, CUstream stream)",
        function, launchers->name, function);
    text_add(&launchers->declarations,
             "typedef struct %s_args {\n%s} %s_args;\n#define %s_DEFAULTS {%s}\n"
             "#define %s_WORKSPACE %zu\n%s;\n",
             function, members->declarations.data, function, macro, members->defaults.data, macro,
             workspace_bytes, head);
    text_add(
        &launchers->bodies,
        "\n%s {\n    if (!all || !args) return CUDA_ERROR_INVALID_VALUE;\n"
        "    const tune_argument arguments[] = {\n%s    };\n"
        "    return exported_run(&all->kernels[%d], arguments, COUNT_OF(arguments), workspace, "
        "stream);\n}\n",
        head, members->arguments.data, launchers->problems);
}

bool launchers_add(launchers *launchers, const char *const *labels, const char *key,
                   const variant *variants, int count, error *error) {
    size_t workspace_bytes = 0;
    plan *plan = NULL;
    for (int i = 0; i < count; i++) {
        plan_free(plan);
        plan = plan_parse(variants[i].candidate->plan, error);
        if (!plan) return false;
        if (plan->workspace_bytes > workspace_bytes) workspace_bytes = plan->workspace_bytes;
        add_variant(launchers, &variants[i]);
    }
    assert(plan);
    if (!launchers->identifiers) claim_fixed_names(launchers);
    members members = members_of(plan);
    for (; *labels; labels++) {
        text_add(&launchers->declarations, "\n");
        add_comment(&launchers->declarations, key, "");
        add_function(launchers, *labels, &members, workspace_bytes);
    }
    launchers->problems++;
    text_free(&members.declarations);
    text_free(&members.defaults);
    text_free(&members.arguments);
    plan_free(plan);
    return true;
}

void launchers_write(const launchers *launchers, text *header, text *source) {
    auto_text hidden = {0}, shown = {0};
    FOR_MEMBERS(name, unused, launchers->identifiers) {
        text_add(&hidden, "#define %s tune_own_%s\n", name, name);
        text_add(&shown, "#undef %s\n", name);
    }
    auto_free char *count = formatted("%d", launchers->problems),
                   *upper = identifier(launchers->name, toupper), *guard = formatted("%s_H", upper);
    const char *const pairs[][2] = {{"name", launchers->name},
                                    {"guard", guard},
                                    {"count", count},
                                    {"declarations", launchers->declarations.data},
                                    {"hidden", hidden.data},
                                    {"runtime", file_built_in("build/exported_runtime.c")},
                                    {"cubins", launchers->cubins.data},
                                    {"variants", launchers->table.data},
                                    {"shown", shown.data},
                                    {"launchers", launchers->bodies.data},
                                    {0}};
    form_fill("templates/export/launchers.h.in", pairs, header);
    form_fill("templates/export/launchers.c.in", pairs, source);
}

void launchers_free(launchers *launchers) {
    text *const texts[] = {&launchers->declarations, &launchers->cubins, &launchers->table,
                           &launchers->bodies};
    for (int i = 0; i < COUNT_OF(texts); i++) text_free(texts[i]);
    json_decref(launchers->identifiers);
}
