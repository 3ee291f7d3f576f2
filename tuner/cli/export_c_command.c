/* `tune export --format c`: winners as a C file and a header, which need only the driver. */
#include "runtime/lookup.h"
#include "runtime/plan.h"
#include "tuner/base/files.h"
#include "tuner/base/form.h"
#include "tuner/cli/commands.h"
#include "tuner/report/plan_c.h"
#include "tuner/report/plan_json.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct chosen {
    int64_t id;
    gpu_model gpu;
    char *key, *label;
} chosen;

typedef struct bundle {
    const arguments *arguments;
    target *target;
    const char *name;
    LIST(chosen) winners;
    LIST(gpu_model) gpus;
    json_t *functions; /* the names that are taken */
    text declarations, variants, loads, launchers;
    int problems, variant_count;
    /* Of the problem in hand: */
    char *function;
    json_t *inputs;
    int64_t workspace_bytes;
    error *error;
    bool failed;
} bundle;

/* ---- Choosing ---- */

static void choose(bundle *bundle, int64_t id, const gpu_model *gpu, const char *key,
                   const char *label) {
    for (const chosen *each = bundle->winners.items;
         each < bundle->winners.items + bundle->winners.count; each++)
        if (each->id == id) return;
    LIST_ADD(bundle->winners,
             (chosen){id, *gpu, duplicate_text(key), duplicate_text(*label ? label : key)});
}

static bool survey(void *context, const winner_row *winner) {
    bundle *bundle = context;
    if (!gpu_is_named(bundle->arguments, winner->gpu.name)) return true;
    int known = 0;
    while (known < bundle->gpus.count &&
           !gpu_models_equal(&bundle->gpus.items[known], &winner->gpu))
        known++;
    if (known == bundle->gpus.count) LIST_ADD(bundle->gpus, winner->gpu);
    if (!names_problems(bundle->arguments) && winner_is_named(bundle->arguments, winner))
        choose(bundle, winner->id, &winner->gpu, winner->key, winner->name);
    return true;
}

static bool check_named_gpus(const bundle *bundle, error *error) {
    const char *list = flag_text(bundle->arguments, "gpu");
    char *names = duplicate_text(list ? list : ""), *rest = list ? names : NULL;
    bool ok = true;
    for (const char *name; ok && (name = strsep(&rest, ","));) {
        int i = 0;
        while (i < bundle->gpus.count && !gpu_names_equal(name, bundle->gpus.items[i].name)) i++;
        ok = i < bundle->gpus.count ||
             fail(error, TUNE_MISS, "%s has no winners for %s", bundle->target->db.path, name);
    }
    free(names);
    return ok;
}

/* A problem that is named must have a winner on each of the GPUs. */
static bool choose_all(bundle *bundle, error *error) {
    target *target = bundle->target;
    if (!database_ok(&target->db, winners_visit(&target->db, &(winner_filter){0}, survey, bundle),
                     error) ||
        !check_named_gpus(bundle, error))
        return false;
    for (int i = 0;
         names_problems(bundle->arguments) && i < target->requests.count * bundle->gpus.count;
         i++) {
        const request *request = &target->requests.items[i / bundle->gpus.count];
        const gpu_model *gpu = &bundle->gpus.items[i % bundle->gpus.count];
        match match;
        if (!lookup(&target->db, gpu, &request->problem, false, &match, error)) return false;
        choose(bundle, match.winner, gpu, match.info.problem, request->name);
    }
    return bundle->winners.count > 0 ||
           fail(error, TUNE_MISS, "%s has no such winners", target->db.path);
}

/* ---- Writing ---- */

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

static char *new_function_name(bundle *bundle, const char *label) {
    char *plain = identifier(label, tolower), *name = formatted("%s_%s", bundle->name, plain);
    const bool reserved = !strcmp(plain, "load") || !strcmp(plain, "unload");
    for (int number = 2; json_object_get(bundle->functions, name) || (reserved && number == 2);
         number++) {
        free(name);
        name = formatted("%s_%s_%d", bundle->name, plain, number);
    }
    put_flag(bundle->functions, name, true);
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

static bool add_variant(void *context, const winner_row *winner) {
    bundle *bundle = context;
    plan *parsed =
        winner_is_whole(winner, bundle->error) ? plan_parse(winner->plan, bundle->error) : NULL;
    bundle->failed = !parsed;
    if (!parsed) return false;
    if ((int64_t)parsed->workspace_bytes > bundle->workspace_bytes)
        bundle->workspace_bytes = (int64_t)parsed->workspace_bytes;
    plan_free(parsed);
    json_t *plan = plan_to_json(winner->plan);
    const int number = ++bundle->variant_count;
    add_comment(&bundle->variants, winner->gpu.name, winner->config);
    plan_c_define(plan, bundle->function, number, winner->cubin, winner->cubin_bytes,
                  &bundle->variants);
    text_add(&bundle->loads,
             "    if (capability == %d && multiprocessors == %d && !all->problems[%d].variant)\n   "
             "     TRY(load_%d(&all->problems[%d]));\n",
             winner->gpu.capability, winner->gpu.multiprocessors, bundle->problems, number,
             bundle->problems);
    text_add(
        &bundle->launchers,
        "    if (own->variant == %d) return run_%d(own, args, (uintptr_t)workspace, stream);\n",
        number, number);
    json_decref(bundle->inputs);
    bundle->inputs = plan;
    return false;
}

/* Takes the winners from `first` on that have its key. */
static bool add_problem(bundle *bundle, int first, error *error) {
    const chosen *lead = &bundle->winners.items[first];
    database *db = &bundle->target->db;
    bundle->function = new_function_name(bundle, lead->label);
    bundle->workspace_bytes = 0;
    char *macro = identifier(bundle->function, toupper);
    char *head = formatted(
        "CUresult %s(const %s *all, const %s_args *args,\n    void *workspace, CUstream stream)",
        bundle->function, bundle->name, bundle->function);
    text_add(&bundle->launchers,
             "\n%s {\n    REQUIRE(all && args);\n    const loaded *own = &all->problems[%d];\n",
             head, bundle->problems);
    bool ok = true;
    for (const chosen *each = lead; ok && each < bundle->winners.items + bundle->winners.count;
         each++)
        ok = strcmp(each->key, lead->key) != 0 ||
             (database_ok(db,
                          winners_visit(db, &(winner_filter){.id = each->id, .with_code = true},
                                        add_variant, bundle),
                          error) &&
              !bundle->failed);
    text_add(&bundle->launchers, "    return CUDA_ERROR_NO_BINARY_FOR_GPU;\n}\n");
    text_add(&bundle->declarations, "\n");
    add_comment(&bundle->declarations, lead->key, "");
    if (ok) plan_c_declare(bundle->inputs, bundle->function, macro, &bundle->declarations);
    text_add(&bundle->declarations, "#define %s_WORKSPACE %" PRId64 "\n%s;\n", macro,
             bundle->workspace_bytes, head);
    bundle->problems++;
    free(head);
    free(macro);
    free(bundle->function);
    return ok;
}

static bool write_form(const char *stem, const char *ending, const char *const *pairs,
                       error *error) {
    char *form = formatted("builtin:templates/export/launchers.%s.in", ending),
         *path = formatted("%s.%s", stem, ending);
    text filled = {0};
    const bool ok = form_fill(form, pairs, &filled, error) &&
                    file_write(path, filled.data, filled.length, error);
    text_free(&filled);
    free(path);
    free(form);
    return ok;
}

static bool write_bundle(bundle *bundle, const char *stem, error *error) {
    for (int i = 0; i < bundle->winners.count; i++) {
        int first = 0;
        while (strcmp(bundle->winners.items[first].key, bundle->winners.items[i].key) != 0) first++;
        if (first == i && !add_problem(bundle, i, error)) return false;
    }
    char *count = formatted("%d", bundle->problems), *upper = identifier(bundle->name, toupper),
         *guard = formatted("%s_H", upper);
    const char *const pairs[] = {"name",
                                 bundle->name,
                                 "guard",
                                 guard,
                                 "count",
                                 count,
                                 "declarations",
                                 bundle->declarations.data,
                                 "variants",
                                 bundle->variants.data,
                                 "loads",
                                 bundle->loads.data,
                                 "launchers",
                                 bundle->launchers.data,
                                 NULL};
    const bool ok = write_form(stem, "h", pairs, error) && write_form(stem, "c", pairs, error);
    if (ok && flag_text(bundle->arguments, "json")) {
        json_print(json_pack("{so si si}", "name", json_text(stem), "problems", bundle->problems,
                             "kernels", bundle->variant_count));
    } else if (ok) {
        printf("Wrote %d kernels for %d problems to %s.c and %s.h\n", bundle->variant_count,
               bundle->problems, stem, stem);
    }
    free(guard);
    free(upper);
    free(count);
    return ok;
}

bool run_export_c(const arguments *arguments, target *target, error *error) {
    char *stem =
        duplicate_text(flag_text(arguments, "out") ? flag_text(arguments, "out") : "kernels");
    if (strlen(stem) > 2 && strcmp(stem + strlen(stem) - 2, ".c") == 0)
        stem[strlen(stem) - 2] = '\0';
    bundle bundle = {.arguments = arguments,
                     .target = target,
                     .name = strrchr(stem, '/') ? strrchr(stem, '/') + 1 : stem,
                     .functions = json_object(),
                     .error = error};
    const bool ok =
        (!(flag_text(arguments, "config") || flag_text(arguments, "arch")) ||
         refuse(error, "--format c takes verified winners, so neither --config nor --arch")) &&
        (is_name(bundle.name) ||
         refuse(error, "\"%s\" starts each function's name, so it must be a C identifier",
                bundle.name)) &&
        choose_all(&bundle, error) && write_bundle(&bundle, stem, error);
    for (int i = 0; i < bundle.winners.count; i++) {
        free(bundle.winners.items[i].key);
        free(bundle.winners.items[i].label);
    }
    text *const texts[] = {&bundle.declarations, &bundle.variants, &bundle.loads,
                           &bundle.launchers};
    for (int i = 0; i < COUNT_OF(texts); i++) text_free(texts[i]);
    free(bundle.winners.items);
    free(bundle.gpus.items);
    json_decref(bundle.inputs);
    json_decref(bundle.functions);
    free(stem);
    return ok;
}
