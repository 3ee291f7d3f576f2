#include "runtime/winners/lookup.h"

#include "runtime/base/driver.h"

#include <math.h>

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
    double width, distance;
    match *match;
} contest;

static tier tier_of(const contest *contest, const winner_row *winner, bool serves) {
    if (gpu_models_equal(&winner->gpu, contest->gpu)) return serves ? OWN_GPU : OTHER_SHAPE;
    if (!gpu_models_related(&winner->gpu, contest->gpu)) return NONE;
    if (!serves) return OTHER_SHAPE_AND_GPU;
    return winner->gpu.multiprocessors == contest->gpu->multiprocessors ? TWIN_GPU : SIBLING_GPU;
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
    const bool serves = problem_serves(&tuned, contest->wanted);
    const tier tier = tier_of(contest, winner, serves);
    const double width = serves ? width_of(&tuned) : 0;
    const double distance = problem_distance(&tuned, contest->wanted);
    const bool better = tier != contest->tier     ? tier < contest->tier
                        : width != contest->width ? width < contest->width
                                                  : distance < contest->distance;
    if (tier > contest->worst_allowed || !better) return;

    contest->tier = tier;
    contest->width = width;
    contest->distance = distance;
    contest->match->winner = winner->id;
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

bool lookup(database *db, const gpu_model *gpu, const problem *wanted, bool advice, match *match,
            error *error) {
    const problem_words variant = problem_text(wanted, PROBLEM_VARIANT),
                        shape = problem_text(wanted, PROBLEM_SHAPE);
    *match = (struct match){.info.size = sizeof match->info};
    contest contest = {gpu, wanted, advice ? SIBLING_GPU : TWIN_GPU, NONE, 0, 0, match};
    winner_filter filter = {.variant = variant.text, .shape = shape.text};
    if (!consider_all(db, filter, &contest, error)) return false;
    if (contest.tier == NONE && advice) {
        filter.shape = NULL;
        contest.worst_allowed = OTHER_SHAPE_AND_GPU;
        if (!consider_all(db, filter, &contest, error)) return false;
    }
    if (contest.tier != NONE) return true;
    return fail(error, TUNE_MISS, "%s %s no winner for %s on %s", db->path,
                db->connection ? "has" : "does not exist, so there is",
                problem_text(wanted, PROBLEM_KEY).text, gpu->name);
}
