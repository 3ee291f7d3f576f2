/* `tune space`: counts and lists the valid candidates, and shows what each constraint removes. */
#include "tuner/cli/commands.h"
#include "tuner/report/summary.h"
#include "tuner/space/config.h"

#include <stdio.h>

#define COUNT_SECONDS 3.0 /* a family that takes longer to count is sampled */

enum { EFFORT = 100000, SAMPLES = 400000, ENOUGH_VALID = 400, DESCENTS = 20000 };

typedef struct census {
    double valid;
    bool sampled;
} census;

static void print_point(const family *family, const point *point, bool json) {
    auto_free char *config = config_format(family, point);
    if (json) {
        json_print(config_to_json(config));
    } else {
        puts(config);
    }
}

/* The combinations of the parameters from `first` on, given what --config fixes. */
static double combinations(const domain *domain, const family *family, int first) {
    double count = 1;
    for (int i = first; i < domain->axis_count; i++)
        count *= family->params[i].fixed >= 0 ? 1 : domain->axes[i].count;
    return count;
}

/* A uniform sample shows what each constraint removes, but may hold too few valid points to count.
 */
static census sample(const domain *domain, family *family) {
    rng rng = {0};
    int valid = 0;
    const double guess = domain_guess_count(domain, &rng, DESCENTS);
    for (int i = 0; i < family->constraint_count; i++) family->constraints[i].rejected = 0;
    for (int i = 0; i < SAMPLES; i++) {
        point point = {.family = (uint16_t)domain->family};
        for (int axis = 0; axis < domain->axis_count; axis++) {
            const int fixed = family->params[axis].fixed;
            point.at[axis] =
                (uint16_t)(fixed >= 0 ? fixed : rng_below(&rng, domain->axes[axis].count));
        }
        valid += domain_holds(domain, &point);
    }
    return (census){
        valid < ENOUGH_VALID ? guess : valid * combinations(domain, family, 0) / SAMPLES, true};
}

static census take_census(const arguments *arguments, const domain *domain, family *family) {
    const bool listing = flag_text(arguments, "list");
    const double started = clock_now();
    census census = {0, false};
    for (walk walk = {0}; !walk.finished && family->instance->failure.status == TUNE_OK;) {
        if (!listing && clock_now() - started > COUNT_SECONDS) return sample(domain, family);
        for (int64_t effort = EFFORT; walk_next(domain, &walk, &effort); census.valid++)
            if (listing) print_point(family, &walk.point, flag_text(arguments, "json"));
    }
    return census;
}

static json_t *count_to_json(double count) {
    return count < 0x1p62 ? json_integer((json_int_t)(count + 0.5)) : json_real(count);
}

/* A constraint removes all the combinations that start as the ones it rejected. */
static json_t *describe(const domain *domain, const family *family, census census) {
    const double raw = combinations(domain, family, 0);
    json_t *constraints = json_array();
    for (int bound = 0; bound <= domain->axis_count; bound++) {
        for (const constraint *each = family->constraints;
             each < family->constraints + family->constraint_count; each++) {
            const double weight =
                census.sampled ? raw / SAMPLES : combinations(domain, family, bound);
            if (each->bound == bound)
                json_array_append_new(constraints,
                                      json_pack("{ss so}", "name", each->name, "removed",
                                                count_to_json((double)each->rejected * weight)));
        }
    }
    return json_pack("{ss so so sb so}", "name", family->name, "raw", count_to_json(raw), "valid",
                     count_to_json(census.valid), "sampled", (int)census.sampled, "constraints",
                     constraints);
}

static void print_family(const json_t *family, bool why) {
    const double valid = get_real(family, "valid"), raw = get_real(family, "raw");
    const bool sampled = get_flag(family, "sampled");
    printf("  %s: ", get_text(family, "name"));
    if (sampled && valid == 0) {
        printf("none valid in a sample of %s, of %s\n", figure_count(SAMPLES).text,
               figure_count(raw).text);
    } else {
        printf("%s%s valid of %s\n", sampled ? "about " : "", figure_count(valid).text,
               figure_count(raw).text);
    }
    double left = get_real(family, "raw");
    FOR_ELEMENTS(constraint, why ? json_object_get(family, "constraints") : NULL) {
        const double removed = get_real(constraint, "removed");
        printf("    %20s  %5.1f%% of those left  \"%s\"\n", figure_count(removed).text,
               left > 0 ? 100 * removed / left : 0, get_text(constraint, "name"));
        left -= removed;
    }
}

/* Those of a user's own kernel, or NULL. */
static json_t *describe_buffers(const instance *instance) {
    json_t *buffers = json_deep_copy(json_object_get(instance->harness, "buffers"));
    FOR_ELEMENTS(buffer, buffers)
        FOR_PIECES(name, "check expected_path largest place", " ") json_object_del(buffer, name);
    return buffers;
}

static void print_census(const arguments *arguments, const instance *instance, json_t *families,
                         double valid) {
    bool sampled = false;
    json_auto_t *buffers = describe_buffers(instance);
    FOR_ELEMENTS(family, families) sampled |= get_flag(family, "sampled");
    if (flag_text(arguments, "json")) {
        json_print(json_pack(
            "{ss so so so sb sO sO* so}", "op", instance->problem.name, "problem",
            problem_to_json(&instance->problem), "gpu", json_text(instance->gpu->model.name),
            "valid", count_to_json(valid), "sampled", (int)sampled, "families", families, "buffers",
            buffers, "text", json_text(problem_text(&instance->problem, PROBLEM_FULL).text)));
        return;
    }
    printf("%s on %s: ", problem_text(&instance->problem, PROBLEM_KEY).text,
           instance->gpu->model.name);
    if (sampled && valid == 0) {
        printf("too large to count, and a sample has no valid candidate; there may be some\n");
    } else {
        printf("%s%s valid candidates%s\n", sampled ? "about " : "", figure_count(valid).text,
               instance->family_count ? "" : "; no family applies");
    }
    FOR_ELEMENTS(family, families) print_family(family, flag_text(arguments, "why"));
}

static bool survey(const arguments *arguments, instance *instance, error *error) {
    if (!config_fix(instance, flag_text(arguments, "config"), error)) return false;
    json_auto_t *families = json_array();
    double valid = 0;
    for (int i = 0; i < instance->family_count; i++) {
        if (instance->families[i].excluded) continue;
        const census census = take_census(arguments, &instance->domains[i], &instance->families[i]);
        json_array_append_new(families,
                              describe(&instance->domains[i], &instance->families[i], census));
        valid += census.valid;
    }
    const bool ok = instance_ok(instance, error);
    if (ok && (!flag_text(arguments, "list") || flag_text(arguments, "why")))
        print_census(arguments, instance, families, valid);
    return ok;
}

bool run_space(const arguments *arguments, target *target, error *error) {
    gpu gpu;
    bool ok = target_gpu(arguments, target, &gpu, error);
    int skipped = 0;
    for (int i = 0; ok && i < target->requests.count; i++) {
        instance *instance =
            instance_create(target->space, &target->requests.items[i].problem, &gpu, error);
        ok = instance && survey(arguments, instance, error);
        instance_free(instance);
        if (ok || error->status != TUNE_MISS) continue;
        fprintf(stderr, "tune: %s\n", error->message);
        ok = ++skipped;
    }
    return ok && (skipped == 0 || fail(error, TUNE_MISS, "%s", ""));
}
