#include "tuner/program/agenda.h"

#include "runtime/winners/lookup.h"
#include "tuner/measure/points.h"
#include "tuner/run/ranges.h"
#include "tuner/run/tuning.h"

#include <assert.h>
#include <math.h>

#define UNTIMED_FLOORS 2.0 /* what a call that was not timed is taken to cost */
#define LEAST_ROOM 0.02    /* of a call's time, since the floor is a guide and not a bound */
#define OWN_KERNEL_SHARE                                                                           \
    0.125 /* a size with this much of its kin's room gets a kernel of its own */
#define NEGLIGIBLE_SHARE 0.001 /* of the largest room */

/* Where a size gets both a kernel of its own and a range, one of the two has only this share of its
 * room. Usually that is the range, since other sizes may never come. With `dynamic` they will, and
 * the size's own kernel adds little to the range's. */
#define LESSER_WORTH 0.05

#define RANGE_COST 3 /* in least shares: a range is checked at a dozen sizes */
#define VERDICT_S 0.03
#define NEW_SIZE_S 0.07 /* of a verdict for which PyTorch must first choose its own kernel */

enum {
    /* A model's layers often differ in one size alone. So a size that is not usually the one to
     * vary, such as n, counts as varying only with this many values. */
    LEAST_VALUES_OF_OTHER_AXIS = 5,
    LEAST_KIN_FOR_LONE_BANDS =
        3, /* from this many sizes on, a band with one of them gets a range */
    MOST_BANDS = 8
};

/* The time that calls take above their floors. A search's first candidates gain whatever lies far
 * above, so only the near part, up to twice the floor, rewards a longer search. */
typedef struct room {
    double whole_us, near_us;
} room;

static room part_of(room whole, double share) {
    return (room){share * whole.whole_us, share * whole.near_us};
}

static void add_room(room *sum, room more) {
    sum->whole_us += more.whole_us;
    sum->near_us += more.near_us;
}

/* A problem that may be tuned. Its text is kept, since a program may pose very many. */
typedef struct wish {
    char *text;
    room room;
    bool for_pytorch;
    int axis; /* the place of the size that varies */
} wish;

typedef struct wishes {
    LIST(wish) list;
    json_t *places; /* by key */
} wishes;

static void wishes_free(wishes *wishes) {
    for (int i = 0; i < wishes->list.count; i++) free(wishes->list.items[i].text);
    free(wishes->list.items);
    json_decref(wishes->places);
}

static wish *wish_at(const wishes *wishes, const json_t *place) {
    assert(wishes->list.items);
    return &wishes->list.items[json_integer_value(place)];
}

static void wish_for(wishes *wishes, const problem *problem, room room, bool for_pytorch) {
    const problem_words key = problem_text(problem, PROBLEM_KEY);
    if (!json_object_get(wishes->places, key.text)) {
        put_integer(wishes->places, key.text, wishes->list.count);
        LIST_ADD(
            wishes->list,
            (wish){duplicate_text(problem_text(problem, PROBLEM_FULL).text), {0, 0}, true, -1});
    }
    wish *wish = wish_at(wishes, json_object_get(wishes->places, key.text));
    add_room(&wish->room, room);
    wish->for_pytorch &= for_pytorch;
}

static problem problem_of(const wish *wish) {
    problem problem;
    error impossible; /* the text is a problem's own */
    problem_parse(&problem, wish->text, &impossible);
    return problem;
}

/* ---- Room ---- */

static bool gather(const profile *profile, database *db, const gpu_model *gpu, wishes *seen,
                   error *error) {
    for (const tally *each = profile->tallies.items;
         each < profile->tallies.items + profile->tallies.count; each++) {
        problem problem;
        match match;
        if (each->is_too_large || !tally_problem(each, &problem)) continue;
        double time_us = fmin(each->pytorch_us, each->tune_us);
        if (!each->call) {
            const bool has_winner = lookup(db, gpu, &problem, &match, error);
            if (!has_winner && error->status != TUNE_MISS) return false;
            if (has_winner && match.info.match == TUNE_MATCH_EXACT) time_us = match.info.time_us;
        }
        if (isnan(time_us)) time_us = UNTIMED_FLOORS * each->floor_us;
        const double above_us = fmax(time_us - each->floor_us, LEAST_ROOM * time_us);
        const room of_one = {above_us, fmin(above_us, each->floor_us)};
        wish_for(seen, &problem, part_of(of_one, (double)each->count), each->call);
    }
    return true;
}

/* ---- Ranges ---- */

static bool is_axis(const problem *problem, int place) {
    return span_at(problem, place) == SPAN_BANDED || span_at(problem, place) == SPAN_RANGED;
}

static int usual_axis(const problem *problem, bool for_pytorch) {
    const op *op = op_of(problem->operation);
    const char *name = for_pytorch && op->varying_size ? op->varying_size(problem) : NULL;
    return name ? problem_place(problem, name) : banded_place(problem);
}

/* Lists each wish under its kin, along the size in which it has the most. */
static json_t *find_kin(wishes *seen) {
    json_auto_t *counts = json_object();
    json_t *families = json_object();
    for (int i = 0; i < seen->list.count; i++) {
        const problem problem = problem_of(&seen->list.items[i]);
        for (int place = 0; place < problem.count; place++) {
            if (!is_axis(&problem, place)) continue;
            const problem_words kin = kin_of(problem, place);
            put_integer(counts, kin.text, get_integer(counts, kin.text) + 1);
        }
    }
    for (int i = 0; i < seen->list.count; i++) {
        wish *wish = &seen->list.items[i];
        const problem problem = problem_of(wish);
        wish->axis = usual_axis(&problem, wish->for_pytorch);
        int64_t most = get_integer(counts, kin_of(problem, wish->axis).text);
        for (int place = 0; place < problem.count; place++) {
            const int64_t count =
                is_axis(&problem, place) ? get_integer(counts, kin_of(problem, place).text) : 0;
            if (count <= most || count < LEAST_VALUES_OF_OTHER_AXIS) continue;
            most = count;
            wish->axis = place;
        }
        json_array_append_new(get_array(families, kin_of(problem, wish->axis).text),
                              json_integer(i));
    }
    return families;
}

typedef struct band {
    int members;
    problem range;
    room room;
    bool for_pytorch;
} band;

static int64_t band_top(int number) { return FIRST_BAND * llround(pow(BAND_RATIO, number)); }

static void wish_for_range(wishes *chosen, band *band, int number, int axis, bool dynamic) {
    problem *range = &band->range;
    if (!range_settle(range)) return;
    for (int place = 0; place < range->count; place++) {
        const field *size = &range->fields[place];
        const bool may_vary = size->low != size->high || (dynamic && size->high > 1);
        if (place == axis || (span_at(range, place) == SPAN_FOLDED && may_vary))
            range_widen(range, place);
    }
    if (axis >= 0 && !dynamic) {
        field *size = &range->fields[axis];
        if (size->high > band_top(number)) size->high = band_top(number);
        if (number > 0 && size->low <= band_top(number - 1)) size->low = band_top(number - 1) + 1;
    }
    if (range_settle(range)) wish_for(chosen, range, band->room, band->for_pytorch);
}

static void fold(const wishes *seen, const json_t *members, bool dynamic, wishes *chosen) {
    auto_free band *bands = allocate(MOST_BANDS, sizeof *bands);
    double kin_us = 0;
    int axis = -1;
    FOR_ELEMENTS(place, members) kin_us += wish_at(seen, place)->room.whole_us;
    FOR_ELEMENTS(place, members) {
        const wish *wish = wish_at(seen, place);
        const problem problem = problem_of(wish);
        const bool stands_alone = json_array_size(members) < LEAST_KIN_FOR_LONE_BANDS ||
                                  wish->room.whole_us >= OWN_KERNEL_SHARE * kin_us;
        const room lesser = part_of(wish->room, LESSER_WORTH);
        if (stands_alone)
            wish_for(chosen, &problem, dynamic ? lesser : wish->room, wish->for_pytorch);
        int number = 0;
        axis = wish->axis;
        while (axis >= 0 && problem.fields[axis].high > band_top(number)) number++;
        band *band = &bands[number];
        if (band->members++ == 0) *band = (struct band){1, problem, {0, 0}, true};
        range_include(&band->range, &problem);
        add_room(&band->room, stands_alone && !dynamic ? lesser : wish->room);
        band->for_pytorch &= wish->for_pytorch;
    }
    const int least = dynamic || json_array_size(members) >= LEAST_KIN_FOR_LONE_BANDS ? 1 : 2;
    for (int i = 0; i < MOST_BANDS; i++)
        if (bands[i].members >= least) wish_for_range(chosen, &bands[i], i, axis, dynamic);
}

/* ---- Shares ---- */

static int most_room_first(const void *left, const void *right) {
    const wish *a = left, *b = right;
    const double first = a->room.whole_us, second = b->room.whole_us;
    return first != second ? (first > second ? -1 : 1) : strcmp(a->text, b->text);
}

/* Each further search of a problem finds less, so later runs move on to the others. */
static bool discount_earlier_runs(wishes *chosen, database *db, const gpu_model *gpu,
                                  error *error) {
    FOR_MEMBERS(key, place, chosen->places) {
        int64_t runs = 0;
        if (!database_integer(&runs, db, error,
                              "SELECT count(*) FROM runs JOIN problems p ON p.id = problem_id"
                              " JOIN gpus g ON g.id = gpu_id WHERE key = ? AND g.name = ?",
                              "ss", key, gpu->name))
            return false;
        wish *wish = wish_at(chosen, place);
        wish->room = part_of(wish->room, 1 / (double)(1 + runs));
    }
    return true;
}

static request least_request(const wish *wish) {
    request made = {.problem = problem_of(wish), .for_pytorch = wish->for_pytorch};
    made.share = LEAST_SHARE_S * (problem_is_ranged(&made.problem) ? RANGE_COST : 1);
    return made;
}

double agenda_verdicts_s(const profile *profile, const request *request) {
    const size_t pytorches = request->for_pytorch ? json_object_size(profile->pythons) : 0;
    return (double)pytorches *
           (problem_is_ranged(&request->problem) ? MAX_TIMING_POINTS * NEW_SIZE_S : VERDICT_S);
}

/* Each problem that fits gets its least share, and the rest of the budget follows the near room. */
static void share_out(const profile *profile, const wishes *chosen, double budget_s,
                      request_list *requests) {
    const wish *wishes = chosen->list.items;
    double taken_us = 0, spare_s = budget_s;
    int count = 0;
    while (count < chosen->list.count &&
           wishes[count].room.whole_us >= NEGLIGIBLE_SHARE * wishes[0].room.whole_us) {
        const request least = least_request(&wishes[count]);
        const double cost_s = least.share + agenda_verdicts_s(profile, &least);
        if (count > 0 && cost_s > spare_s) break;
        spare_s = fmax(spare_s - cost_s, 0);
        taken_us += wishes[count++].room.near_us;
    }
    auto_free bool *is_listed = allocate((size_t)count + 1, sizeof *is_listed);
    for (int first = 0; first < count; first++) {
        const operation *operation = is_listed[first] ? NULL : problem_of(&wishes[first]).operation;
        for (int i = first; operation && i < count; i++) {
            request request = least_request(&wishes[i]);
            if (request.problem.operation != operation) continue;
            request.share += spare_s * wishes[i].room.near_us / taken_us;
            is_listed[i] = true;
            LIST_ADD(*requests, request);
        }
    }
}

bool agenda_make(const profile *profile, database *db, const gpu_model *gpu, double budget_s,
                 bool dynamic, request_list *requests, error *error) {
    AT_SCOPE_END(wishes_free)
    wishes seen = {.places = json_object()}, chosen = {.places = json_object()};
    if (!gather(profile, db, gpu, &seen, error)) return false;
    json_auto_t *families = find_kin(&seen);
    FOR_MEMBERS(kin, members, families) fold(&seen, members, dynamic, &chosen);
    if (!discount_earlier_runs(&chosen, db, gpu, error)) return false;
    if (chosen.list.count > 1)
        qsort(chosen.list.items, (size_t)chosen.list.count, sizeof(wish), most_room_first);
    share_out(profile, &chosen, budget_s, requests);
    return true;
}
