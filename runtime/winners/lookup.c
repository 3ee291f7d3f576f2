#include "runtime/winners/lookup.h"

#include "runtime/base/driver.h"
#include "runtime/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool winner_is_whole(const winner_row *winner, error *error) {
    return winner->checksum == winner_checksum(winner) ||
           fail(error, TUNE_BAD_PLAN,
                "the winner for %s is damaged: its plan or cubin has changed; tune it again",
                winner->key);
}

bool gpu_model_of(int device, gpu_model *gpu, error *error) {
    int count, major, minor;
    CUdevice handle;
    if (!driver_load(error) || !CU(error, cuDeviceGetCount, &count)) return false;
    if (device >= count)
        return fail(error, TUNE_NO_DRIVER, "no GPU has the number %d: there are %d", device, count);
    if (!CU(error, cuDeviceGet, &handle, device) ||
        !CU(error, cuDeviceGetName, gpu->name, sizeof gpu->name, handle) ||
        !CU(error, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            handle) ||
        !CU(error, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            handle))
        return false;
    gpu->capability = 10 * major + minor;
    return CU(error, cuDeviceGetAttribute, &gpu->multiprocessors,
              CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle);
}

/* From best to worst. Within a tier, the nearest problem wins, which of two ranges that both hold
 * the sizes is taken to be the narrower. */
typedef enum tier { OWN_GPU, TWIN_GPU, SIBLING_GPU, OTHER_SHAPE, OTHER_SHAPE_AND_GPU, NONE } tier;

typedef struct contest {
    const gpu_model *gpu;
    const problem *wanted;
    tier worst_allowed, tier;
    double too_narrow, distance;
    match *match;
} contest;

static tier tier_of(const gpu_model *stored, const gpu_model *gpu, bool serves) {
    if (gpu_models_equal(stored, gpu)) return serves ? OWN_GPU : OTHER_SHAPE;
    if (!gpu_models_related(stored, gpu)) return NONE;
    if (!serves) return OTHER_SHAPE_AND_GPU;
    return stored->multiprocessors == gpu->multiprocessors ? TWIN_GPU : SIBLING_GPU;
}

/* The number of shapes that a problem's ranges hold. */
static double width_of(const problem *problem) {
    double width = 1;
    for (int i = 0; i < problem->count; i++)
        width *= (double)problem->fields[i].high - (double)problem->fields[i].low + 1;
    return width;
}

static void consider(contest *contest, const winner_row *winner) {
    problem tuned;
    error unreadable; /* a later release may store fields that this one cannot serve */
    if (!problem_parse(&tuned, winner->problem, &unreadable)) return;
    const double distance = problem_distance(&tuned, contest->wanted);
    if (tuned.operation && tuned.operation->relax) tuned.operation->relax(&tuned, winner->config);
    if (problem_is_for_packed(&tuned) && tensors_are_packed(contest->wanted))
        problem_put_integer(&tuned, "packed", 0);
    const bool serves = problem_serves(&tuned, contest->wanted);
    const tier tier = tier_of(&winner->gpu, contest->gpu, serves);
    const double width = serves ? width_of(&tuned) : 0;
    const bool better = tier != contest->tier            ? tier < contest->tier
                        : width != contest->match->width ? width < contest->match->width
                                                         : distance < contest->distance;
    if (tier > contest->worst_allowed || (serves && width <= contest->too_narrow) || !better)
        return;

    contest->tier = tier;
    contest->distance = distance;
    contest->match->width = width;
    contest->match->winner = winner->id;
    copy_text(contest->match->fingerprint, WORD_SIZE, winner->fingerprint);
    tune_info *info = &contest->match->info;
    info->match = !serves                              ? TUNE_MATCH_NEAREST
                  : tier != OWN_GPU                    ? TUNE_MATCH_SIBLING
                  : width == width_of(contest->wanted) ? TUNE_MATCH_EXACT
                                                       : TUNE_MATCH_RANGE;
    info->launchable = tier <= TWIN_GPU;
    info->time_us = winner->time_us;
    info->vendor_time_us = isnan(winner->vendor_us) ? 0 : winner->vendor_us;
    info->vendor_faster = winner->vendor_us < winner->time_us;
    copy_text(info->gpu, sizeof info->gpu, winner->gpu.name);
    copy_text(info->problem, sizeof info->problem, winner->key);
    copy_text(info->config, sizeof info->config, winner->config);
}

static bool consider_all(database *db, winner_filter filter, contest *contest, error *error) {
    auto_cursor winners = winners_select(db, filter, error);
    for (winner_row winner; winners_next(&winners, &winner);) consider(contest, &winner);
    return winners.ok;
}

static bool consider_same_shape(database *db, contest *contest, error *error) {
    const problem_words variant = problem_text(contest->wanted, PROBLEM_VARIANT),
                        shape = problem_text(contest->wanted, PROBLEM_SHAPE);
    *contest->match = (match){.info.size = sizeof(tune_info)};
    return consider_all(db, (winner_filter){.variant = variant.text, .shape = shape.text}, contest,
                        error);
}

static bool conclude(const database *db, const contest *contest, error *error) {
    return contest->tier != NONE ||
           fail(error, TUNE_MISS, "%s %s no winner for %s on %s", db->path,
                db->connection ? "has" : "does not exist, so there is",
                problem_text(contest->wanted, PROBLEM_KEY).text, contest->gpu->name);
}

bool lookup(database *db, const gpu_model *gpu, const problem *wanted, match *match, error *error) {
    contest contest = {gpu, wanted, TWIN_GPU, NONE, 0, 0, match};
    return consider_same_shape(db, &contest, error) && conclude(db, &contest, error);
}

bool lookup_wider(database *db, const gpu_model *gpu, const problem *wanted, match *match,
                  error *error) {
    contest contest = {gpu, wanted, TWIN_GPU, NONE, match->width, 0, match};
    return consider_same_shape(db, &contest, error) && conclude(db, &contest, error);
}

/* ---- Advice ---- */

/* The winners of one variant, on GPUs like the one that was asked about. */
typedef struct kindred {
    struct kindred *next;
    problem_words variant;
    gpu_model gpu;
    size_t count;
    struct relative {
        int64_t id;
        tier tier;
        sketch sketch;
    } * relatives;
} kindred;

static bool read_kindred(database *db, kindred *kindred, error *error) {
    auto_cursor winners =
        winners_select(db, (winner_filter){.variant = kindred->variant.text}, error);
    for (winner_row winner; winners_next(&winners, &winner);) {
        const size_t count = kindred->count;
        const tier tier = tier_of(&winner.gpu, &kindred->gpu, false);
        problem tuned;
        if (tier == NONE || !problem_parse(&tuned, winner.problem, error)) continue;
        if ((count & (count - 1)) == 0) {
            void *grown = reallocarray(kindred->relatives, 2 * count + 1, sizeof(struct relative));
            if (!grown) return fail_memory(error);
            kindred->relatives = grown;
        }
        kindred->relatives[kindred->count++] =
            (struct relative){winner.id, tier, problem_sketch(&tuned)};
    }
    return winners.ok;
}

static const kindred *kindred_of(advisor *advisor, const contest *contest, error *error) {
    const problem_words variant = problem_text(contest->wanted, PROBLEM_VARIANT);
    for (const kindred *each = advisor->kindreds; each; each = each->next)
        if (strcmp(each->variant.text, variant.text) == 0 &&
            gpu_models_equal(&each->gpu, contest->gpu))
            return each;
    kindred *added = malloc(sizeof *added);
    if (!added) {
        error_set(error, TUNE_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    *added = (kindred){.next = advisor->kindreds, .variant = variant, .gpu = *contest->gpu};
    advisor->kindreds = added;
    return read_kindred(advisor->db, added, error) ? added : NULL;
}

static bool consider_nearest(advisor *advisor, contest *contest, error *error) {
    const kindred *kindred = kindred_of(advisor, contest, error);
    if (!kindred) return false;
    const sketch wanted = problem_sketch(contest->wanted);
    const struct relative *nearest = NULL;
    double least = 0;
    for (size_t i = 0; i < kindred->count; i++) {
        const struct relative *each = &kindred->relatives[i];
        const double distance = sketch_distance(&each->sketch, &wanted);
        if (nearest &&
            (each->tier != nearest->tier ? each->tier > nearest->tier : distance >= least))
            continue;
        nearest = each;
        least = distance;
    }
    contest->worst_allowed = OTHER_SHAPE_AND_GPU;
    return !nearest ||
           consider_all(advisor->db, (winner_filter){.id = nearest->id}, contest, error);
}

bool advisor_lookup(advisor *advisor, const gpu_model *gpu, const problem *wanted, match *match,
                    error *error) {
    contest contest = {gpu, wanted, SIBLING_GPU, NONE, 0, 0, match};
    return consider_same_shape(advisor->db, &contest, error) &&
           (contest.tier != NONE || consider_nearest(advisor, &contest, error)) &&
           conclude(advisor->db, &contest, error);
}

void advisor_free(advisor *advisor) {
    for (kindred *next, *each = advisor->kindreds; each; each = next) {
        next = each->next;
        free(each->relatives);
        free(each);
    }
}
