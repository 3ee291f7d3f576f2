#include "tuner/run/priors.h"

#include "runtime/winners/lookup.h"
#include "tuner/base/files.h"
#include "tuner/space/config.h"

#include <string.h>

enum { HINTS = 8 };

typedef struct prior {
    point point;
    double distance;
    int order;
} prior;

typedef struct priors {
    const instance *instance;
    LIST(prior) found;
} priors;

/* Another GPU counts as much as a size that differs twofold. */
static void consider(priors *priors, const char *gpu_name, const char *problem_text,
                     const char *config) {
    const instance *instance = priors->instance;
    problem other;
    point point;
    error unreadable;
    if (!problem_parse(&other, problem_text, &unreadable) ||
        strcmp(other.name, instance->problem.name) != 0 ||
        !config_approach(instance, config, &point) || instance->families[point.family].excluded)
        return;
    const double distance = problem_distance(&instance->problem, &other) +
                            !gpu_names_equal(gpu_name, instance->gpu->model.name);
    LIST_ADD(priors->found, (prior){point, distance, priors->found.count});
}

static bool consider_stored(void *priors, const winner_row *winner) {
    consider(priors, winner->gpu.name, winner->problem, winner->config);
    return true;
}

/* Frees the text, which is NULL if it could not be read. */
static bool consider_lines(priors *priors, char *text) {
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *gpu_name = strsep(&line, "\t"), *problem_text = strsep(&line, "\t");
        if (line && *gpu_name != '#') consider(priors, gpu_name, problem_text, line);
    }
    const bool ok = text;
    free(text);
    return ok;
}

bool priors_write_line(void *out, const winner_row *winner) {
    text_add(out, "%s\t%s\t%s\n", winner->gpu.name, winner->problem, winner->config);
    return true;
}

static int nearest_first(const void *left, const void *right) {
    const prior *a = left, *b = right;
    return a->distance != b->distance ? (a->distance < b->distance ? -1 : 1) : a->order - b->order;
}

bool priors_hint(database *db, const char *more, const instance *instance, search *search,
                 error *error) {
    priors priors = {.instance = instance};
    const winner_filter filter = {.op = instance->problem.name};
    const bool ok =
        database_ok(db, winners_visit(db, &filter, consider_stored, &priors), error) &&
        (!more || consider_lines(&priors, duplicate_text(more))) &&
        consider_lines(&priors, file_read_text("builtin:db/priors.tsv", MAX_SOURCE_BYTES, error));
    if (priors.found.count > 1)
        qsort(priors.found.items, (size_t)priors.found.count, sizeof(prior), nearest_first);
    for (int i = 0; i < min_int(priors.found.count, HINTS); i++)
        search_hint(search, &priors.found.items[i].point);
    free(priors.found.items);
    return ok;
}
