#include "tuner/export/launchers.h"

#include "runtime/plan/plan.h"
#include "tuner/base/form.h"
#include "tuner/export/plan_c.h"
#include "tuner/export/plan_json.h"

#include <ctype.h>
#include <string.h>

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

static char *new_function_name(launchers *launchers, const char *label) {
    char *plain = identifier(label, tolower), *name = formatted("%s_%s", launchers->name, plain);
    const bool reserved = !strcmp(plain, "load") || !strcmp(plain, "unload");
    for (int number = 2; json_object_get(launchers->functions, name) || (reserved && number == 2);
         number++) {
        free(name);
        name = formatted("%s_%s_%d", launchers->name, plain, number);
    }
    put_flag(launchers->functions, name, true);
    free(plain);
    return name;
}

/* Nothing from a user may end the comment. */
static void add_comment(text *out, const char *first, const char *second) {
    char *words = formatted("%s%s%s", first, *second ? ": " : "", second);
    for (char *each = words; (each = strpbrk(each, "*\n"));) *each = ' ';
    text_add(out, "/* %s */\n", words);
    free(words);
}

static void add_variant(launchers *launchers, const char *function, const variant *variant) {
    const candidate *candidate = variant->candidate;
    const int number = ++launchers->variants, problem = launchers->problems;
    json_t *plan = plan_to_json(candidate->plan);
    add_comment(&launchers->definitions, variant->gpu.name, candidate->config);
    plan_c_define(plan, function, number, candidate->cubin.data, candidate->cubin.length,
                  &launchers->definitions);
    text_add(&launchers->loads, "    if (capability == %d", variant->gpu.capability);
    if (variant->gpu.multiprocessors)
        text_add(&launchers->loads, " && multiprocessors == %d", variant->gpu.multiprocessors);
    text_add(&launchers->loads,
             " && !all->problems[%d].variant)\n        TRY(load_%d(&all->problems[%d]));\n",
             problem, number, problem);
    text_add(
        &launchers->bodies,
        "    if (own->variant == %d) return run_%d(own, args, (uintptr_t)workspace, stream);\n",
        number, number);
    json_decref(plan);
}

bool launchers_add(launchers *launchers, const char *label, const char *key,
                   const variant *variants, int count, error *error) {
    size_t workspace_bytes = 0;
    for (int i = 0; i < count; i++) {
        plan *plan = plan_parse(variants[i].candidate->plan, error);
        if (!plan) return false;
        if (plan->workspace_bytes > workspace_bytes) workspace_bytes = plan->workspace_bytes;
        plan_free(plan);
    }
    if (!launchers->functions) launchers->functions = json_object();
    char *function = new_function_name(launchers, label), *macro = identifier(function, toupper);
    char *head = formatted(
        "CUresult %s(const %s *all, const %s_args *args,\n    void *workspace, CUstream stream)",
        function, launchers->name, function);
    text_add(&launchers->bodies,
             "\n%s {\n    REQUIRE(all && args);\n    const loaded *own = &all->problems[%d];\n",
             head, launchers->problems);
    for (int i = 0; i < count; i++) add_variant(launchers, function, &variants[i]);
    text_add(&launchers->bodies, "    return CUDA_ERROR_NO_BINARY_FOR_GPU;\n}\n");

    json_t *inputs = plan_to_json(variants->candidate->plan);
    text_add(&launchers->declarations, "\n");
    add_comment(&launchers->declarations, key, "");
    plan_c_declare(inputs, function, macro, &launchers->declarations);
    text_add(&launchers->declarations, "#define %s_WORKSPACE %zu\n%s;\n", macro, workspace_bytes,
             head);
    launchers->problems++;
    json_decref(inputs);
    free(head);
    free(macro);
    free(function);
    return true;
}

bool launchers_write(const launchers *launchers, text *header, text *source, error *error) {
    char *count = formatted("%d", launchers->problems),
         *upper = identifier(launchers->name, toupper), *guard = formatted("%s_H", upper);
    const char *const pairs[] = {"name",
                                 launchers->name,
                                 "guard",
                                 guard,
                                 "count",
                                 count,
                                 "declarations",
                                 launchers->declarations.data,
                                 "variants",
                                 launchers->definitions.data,
                                 "loads",
                                 launchers->loads.data,
                                 "launchers",
                                 launchers->bodies.data,
                                 NULL};
    const bool ok = form_fill("builtin:templates/export/launchers.h.in", pairs, header, error) &&
                    form_fill("builtin:templates/export/launchers.c.in", pairs, source, error);
    free(guard);
    free(upper);
    free(count);
    return ok;
}

void launchers_free(launchers *launchers) {
    text *const texts[] = {&launchers->declarations, &launchers->definitions, &launchers->loads,
                           &launchers->bodies};
    for (int i = 0; i < COUNT_OF(texts); i++) text_free(texts[i]);
    json_decref(launchers->functions);
}
