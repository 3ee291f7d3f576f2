/* `tune export --format c`: winners as a C file and a header, which need only the driver. */
#include "runtime/winners/lookup.h"
#include "tuner/base/output.h"
#include "tuner/cli/commands.h"
#include "tuner/export/launchers.h"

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
    LIST(chosen) winners;
    LIST(gpu_model) gpus;
    launchers launchers;
} bundle;

/* ---- Choosing ---- */

static void choose(bundle *bundle, int64_t id, const gpu_model *gpu, const char *key,
                   const char *label) {
    for (const chosen *each = bundle->winners.items;
         each < bundle->winners.items + bundle->winners.count; each++)
        if (each->id == id && strcmp(each->label, *label ? label : key) == 0) return;
    LIST_ADD(bundle->winners,
             (chosen){id, *gpu, duplicate_text(key), duplicate_text(*label ? label : key)});
}

static void survey(bundle *bundle, const winner_row *winner) {
    if (!gpu_is_named(bundle->arguments, winner->gpu.name)) return;
    int known = 0;
    while (known < bundle->gpus.count &&
           !gpu_models_equal(&bundle->gpus.items[known], &winner->gpu))
        known++;
    if (known == bundle->gpus.count) LIST_ADD(bundle->gpus, winner->gpu);
    if (!names_problems(bundle->arguments) && winner_is_named(bundle->arguments, winner))
        choose(bundle, winner->id, &winner->gpu, winner->key, winner->name);
}

static bool check_named_gpus(const bundle *bundle, error *error) {
    const char *list = flag_text(bundle->arguments, "gpu");
    if (!list) return true;
    FOR_PIECES(name, list, ",") {
        int i = 0;
        while (i < bundle->gpus.count && !gpu_names_equal(name, bundle->gpus.items[i].name)) i++;
        if (i == bundle->gpus.count)
            return fail(error, TUNE_MISS, "%s has no winners for %s", bundle->target->db.path,
                        name);
    }
    return true;
}

/* A problem that is named must have a winner on each of the GPUs. */
static bool choose_all(bundle *bundle, error *error) {
    target *target = bundle->target;
    auto_cursor winners = winners_select(&target->db, (winner_filter){0}, error);
    for (winner_row winner; winners_next(&winners, &winner);) survey(bundle, &winner);
    if (!winners.ok || !check_named_gpus(bundle, error)) return false;
    for (int i = 0;
         names_problems(bundle->arguments) && i < target->requests.count * bundle->gpus.count;
         i++) {
        const request *request = &target->requests.items[i / bundle->gpus.count];
        const gpu_model *gpu = &bundle->gpus.items[i % bundle->gpus.count];
        match match;
        if (!lookup(&target->db, gpu, &request->problem, &match, error)) return false;
        choose(bundle, match.winner, gpu, match.info.problem, request->name);
    }
    return bundle->winners.count > 0 ||
           fail(error, TUNE_MISS, "%s has no such winners", target->db.path);
}

/* ---- Writing ---- */

typedef LIST(variant) variant_list;

static bool add_variant(database *db, const chosen *wanted, variant_list *variants, error *error) {
    error_set(error, TUNE_MISS, "a tuner has just replaced the winner of %s", wanted->key);
    auto_cursor found =
        winners_select(db, (winner_filter){.id = wanted->id, .with_code = true}, error);
    winner_row winner;
    if (!winners_next(&found, &winner) || !winner_is_whole(&winner, error)) return false;
    LIST_ADD(*variants, (variant){winner.gpu, candidate_of_winner(&winner)});
    return true;
}

/* Takes the winners from `lead` on that have its key. Rows that share a winner each get a function.
 */
static bool add_problem(bundle *bundle, const chosen *lead, error *error) {
    auto_free variant_list variants = {0};
    auto_free LIST(const char *) labels = {0};
    bool ok = true;
    for (const chosen *each = lead; ok && each < bundle->winners.items + bundle->winners.count;
         each++) {
        if (strcmp(each->key, lead->key) != 0) continue;
        if (each->id == lead->id) LIST_ADD(labels, each->label);
        const chosen *first = lead;
        while (first->id != each->id) first++;
        if (first == each) ok = add_variant(&bundle->target->db, each, &variants, error);
    }
    LIST_ADD(labels, NULL);
    ok = ok && launchers_add(&bundle->launchers, labels.items, lead->key, variants.items,
                             variants.count, error);
    for (int i = 0; i < variants.count; i++) candidate_free(variants.items[i].candidate);
    return ok;
}

static bool write_with_ending(const char *stem, const char *ending, const text *contents,
                              error *error) {
    auto_free char *path = formatted("%s.%s", stem, ending);
    return file_write(path, contents->data, contents->length, error);
}

static bool write_bundle(bundle *bundle, const char *stem, error *error) {
    const launchers *launchers = &bundle->launchers;
    for (int i = 0; i < bundle->winners.count; i++) {
        int first = 0;
        while (strcmp(bundle->winners.items[first].key, bundle->winners.items[i].key) != 0) first++;
        if (first == i && !add_problem(bundle, &bundle->winners.items[i], error)) return false;
    }
    auto_text header = {0}, source = {0};
    launchers_write(launchers, &header, &source);
    const bool ok = write_with_ending(stem, "h", &header, error) &&
                    write_with_ending(stem, "c", &source, error);
    if (ok && flag_text(bundle->arguments, "json")) {
        json_print(json_pack("{so si si}", "name", json_text(stem), "problems", launchers->problems,
                             "kernels", launchers->variants));
    } else if (ok) {
        printf("Wrote %d kernels for %d problems to %s.c and %s.h\n", launchers->variants,
               launchers->problems, stem, stem);
    }
    return ok;
}

bool run_export_c(const arguments *arguments, target *target, error *error) {
    auto_free char *stem =
        duplicate_text(flag_text(arguments, "out") ? flag_text(arguments, "out") : "kernels");
    if (strlen(stem) > 2 && strcmp(stem + strlen(stem) - 2, ".c") == 0)
        stem[strlen(stem) - 2] = '\0';
    const char *name = strrchr(stem, '/') ? strrchr(stem, '/') + 1 : stem;
    bundle bundle = {.arguments = arguments, .target = target, .launchers.name = name};
    const bool ok =
        (!(flag_text(arguments, "config") || flag_text(arguments, "arch")) ||
         refuse(error, "--format c takes verified winners, so neither --config nor --arch")) &&
        ((is_name(name) && !launcher_is_keyword(name)) ||
         refuse(error, "\"%s\" starts each function's name, so it must be a C identifier", name)) &&
        choose_all(&bundle, error) && write_bundle(&bundle, stem, error);
    for (int i = 0; i < bundle.winners.count; i++) {
        free(bundle.winners.items[i].key);
        free(bundle.winners.items[i].label);
    }
    launchers_free(&bundle.launchers);
    free(bundle.winners.items);
    free(bundle.gpus.items);
    return ok;
}
