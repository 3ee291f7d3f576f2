#include "tests/unit/suites.h"

#include "tuner/search/point_set.h"
#include "tuner/search/search.h"

#include <math.h>

static const double numbers[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};

/* The second axis must equal the first, so no single change leads from one valid point to another.
 */
static bool coupled(void *context, const point *point, int bound) {
    (void)context;
    return bound != 2 || point->at[0] == point->at[1];
}

static domain grid(int family, int axes) {
    domain domain = {.family = family, .axis_count = axes, .allows = coupled};
    for (int i = 0; i < axes; i++) domain.axes[i] = (axis){COUNT_OF(numbers), numbers};
    return domain;
}

/* A bowl with its bottom at (7, 7, 2, 7, 2, ...), and a cliff of failures beside it. */
static double bowl(const point *point, int axes) {
    double time = 1 + 2 * point->family;
    for (int i = 1; i < axes; i++) time += 0.02 * pow(point->at[i] - (i % 2 ? 7 : 2), 2);
    return point->at[0] > 7 ? INFINITY : time;
}

static double guess(void *context, const point *point) {
    (void)context;
    return fmin(bowl(point, 6), 100);
}

typedef struct tally {
    double best;
    int trials[2], failures;
    point_set seen;
} tally;

static tally run(const domain *domains, int count, strategy strategy, uint64_t seed, int trials) {
    tally tally = {.best = INFINITY};
    search *search = search_create(domains, count, strategy, seed);
    point point;
    for (int i = 0; i < trials && search_propose(search, &point) == PROPOSED; i++) {
        const double time = bowl(&point, domains->axis_count);
        assert_true(domain_holds(&domains[point.family], &point));
        assert_int_equal(point_set_add(&tally.seen, &point), i);
        search_report(search, &point, time);
        tally.best = fmin(tally.best, time);
        tally.trials[point.family]++;
        tally.failures += isinf(time) != 0;
    }
    search_free(search);
    return tally;
}

TEST(every_strategy_visits_each_valid_point_once) {
    const domain domain = grid(0, 3);
    for (int strategy = 0; strategy_names[strategy]; strategy++) {
        tally tally = run(&domain, 1, (enum strategy)strategy, 1, 1000);
        assert_int_equal(tally.trials[0], 100);
        point_set_free(&tally.seen);
    }
}

TEST(the_model_finds_the_bottom_of_a_space_too_large_to_list) {
    const domain domain = grid(0, 7);
    tally model = run(&domain, 1, STRATEGY_MODEL, 1, 90),
          blind = run(&domain, 1, STRATEGY_RANDOM, 1, 90);
    assert_true(model.best < 1.05 && blind.best > 1.1);
    assert_true(model.failures < blind.failures);
    point_set_free(&model.seen);
    point_set_free(&blind.seen);
}

TEST(the_local_search_steps_along_coupled_axes) {
    const domain domain = grid(0, 4);
    tally tally = run(&domain, 1, STRATEGY_LOCAL, 2, 200);
    assert_true(tally.best == 1);
    point_set_free(&tally.seen);
}

TEST(a_seed_fixes_the_proposals) {
    const domain domain = grid(0, 5);
    tally runs[3];
    for (int i = 0; i < 3; i++) runs[i] = run(&domain, 1, STRATEGY_MODEL, (uint64_t)i / 2, 25);
    assert_memory_equal(runs[0].seen.points.items, runs[1].seen.points.items, 25 * sizeof(point));
    assert_memory_not_equal(runs[0].seen.points.items, runs[2].seen.points.items,
                            25 * sizeof(point));
    for (int i = 0; i < 3; i++) point_set_free(&runs[i].seen);
}

TEST(the_better_family_gets_most_of_the_trials) {
    const domain domains[] = {grid(0, 5), grid(1, 5)};
    tally tally = run(domains, 2, STRATEGY_MODEL, 3, 80);
    assert_in_range(tally.trials[1], 4, 20);
    point_set_free(&tally.seen);
}

TEST(an_estimate_guides_the_first_proposals) {
    domain domain = grid(0, 6);
    domain.estimate = guess;
    tally tally = run(&domain, 1, STRATEGY_MODEL, 4, 4);
    assert_true(tally.best < 1.2 && tally.failures == 0);
    point_set_free(&tally.seen);
}

TEST(a_hint_comes_first_and_is_repaired) {
    const domain domain = grid(0, 3);
    search *search = search_create(&domain, 1, STRATEGY_MODEL, 0);
    point proposed;
    search_hint(search, &(point){0, {4, 9, 6}});
    assert_int_equal(search_propose(search, &proposed), PROPOSED);
    assert_memory_equal(&proposed, (&(point){0, {4, 4, 6}}), sizeof proposed);
    search_free(search);
}

/* A slope of 1% a step along the last axis, which is too little to follow. */
static double rough_guess(void *context, const point *point) {
    (void)context;
    return (1 + abs(point->at[0] - 7)) * (1 + 0.01 * point->at[2]);
}

TEST(hints_are_also_adapted_and_the_likeliest_comes_second) {
    domain domain = grid(0, 3);
    domain.estimate = rough_guess;
    search *search = search_create(&domain, 1, STRATEGY_MODEL, 0);
    const point expected[] = {{0, {1, 1, 4}}, {0, {7, 7, 2}}, {0, {7, 7, 4}}, {0, {3, 3, 2}}};
    point proposed;
    search_hint(search, &expected[0]);
    search_hint(search, &expected[3]);
    for (int i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(search_propose(search, &proposed), PROPOSED);
        assert_memory_equal(&proposed, &expected[i], sizeof proposed);
    }
    search_free(search);
}

int test_search(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_strategy_visits_each_valid_point_once),
        cmocka_unit_test(the_model_finds_the_bottom_of_a_space_too_large_to_list),
        cmocka_unit_test(the_local_search_steps_along_coupled_axes),
        cmocka_unit_test(a_seed_fixes_the_proposals),
        cmocka_unit_test(the_better_family_gets_most_of_the_trials),
        cmocka_unit_test(an_estimate_guides_the_first_proposals),
        cmocka_unit_test(a_hint_comes_first_and_is_repaired),
        cmocka_unit_test(hints_are_also_adapted_and_the_likeliest_comes_second)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
