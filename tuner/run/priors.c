#include "tuner/run/priors.h"

#include "runtime/likeness.h"
#include "tuner/base/files.h"
#include "tuner/space/config.h"

#include <math.h>
#include <string.h>

enum { HINTS = 8, OTHER_WORD_DISTANCE = 2 };

typedef struct prior {
    point point;
    double distance;
    int order;
} prior;

typedef struct priors {
    const instance *instance;
    LIST(prior) found;
} priors;

static bool is_half(const field *field) {
    return !strcmp(field->word, "f16") || !strcmp(field->word, "bf16");
}

static bool are_alike(const field *a, const field *b) {
    return !b || !strcmp(a->word, b->word) || (is_half(a) && is_half(b));
}

/* Another type, layout or direction usually takes another kernel, and other sizes often do not. */
static double distance_between(const problem *wanted, const problem *other) {
    double distance = sqrt(problem_distance(wanted, other));
    for (const field *each = wanted->fields; each < wanted->fields + wanted->count; each++)
        distance += OTHER_WORD_DISTANCE * !are_alike(each, problem_field(other, each->name));
    return distance;
}

/* Another GPU counts as much as a size that differs twofold. */
static void consider(priors *priors, const char *gpu_name, const char *problem_line,
                     const char *config) {
    const instance *instance = priors->instance;
    problem other;
    point point;
    error unreadable;
    if (!problem_parse(&other, problem_line, &unreadable) ||
        strcmp(other.name, instance->problem.name) != 0 ||
        !config_approach(instance, config, &point) || instance->families[point.family].excluded)
        return;
    const double distance = distance_between(&instance->problem, &other) +
                            !gpu_names_equal(gpu_name, instance->gpu->model.name);
    LIST_ADD(priors->found, (prior){point, distance, priors->found.count});
}

static void consider_lines(priors *priors, const char *text) {
    FOR_PIECES(line, text, "\n") {
        const char *gpu_name = strsep(&line, "\t"), *problem_line = strsep(&line, "\t");
        if (line && *gpu_name != '#') consider(priors, gpu_name, problem_line, line);
    }
}

void priors_write_line(text *out, const winner_row *winner) {
    text_add(out, "%s\t%s\t%s\n", winner->gpu.name, winner->problem, winner->config);
}

static int nearest_first(const void *left, const void *right) {
    const prior *a = left, *b = right;
    return a->distance != b->distance ? (a->distance < b->distance ? -1 : 1) : a->order - b->order;
}

bool priors_hint(database *db, const char *more, const instance *instance, search *search,
                 error *error) {
    priors priors = {.instance = instance};
    auto_cursor winners = winners_select(db, (winner_filter){.op = instance->problem.name}, error);
    for (winner_row winner; winners_next(&winners, &winner);)
        consider(&priors, winner.gpu.name, winner.problem, winner.config);
    consider_lines(&priors, more ? more : "");
    consider_lines(&priors, file_built_in("db/priors.tsv"));
    if (priors.found.count > 1)
        qsort(priors.found.items, (size_t)priors.found.count, sizeof(prior), nearest_first);
    search_forget_hints(search);
    for (int i = 0; i < min_int(priors.found.count, HINTS); i++)
        search_hint(search, &priors.found.items[i].point);
    free(priors.found.items);
    return winners.ok;
}
