#include "tests/unit/suites.h"

#include "runtime/likeness.h"
#include "tuner/measure/points.h"

static problem parsed(const char *text) {
    problem problem;
    error error;
    if (!problem_parse(&problem, text, &error)) fail_msg("%s", error.message);
    return problem;
}

static void assert_form(const char *text, problem_form form, const char *wanted) {
    const problem problem = parsed(text);
    assert_string_equal(problem_text(&problem, form).text, wanted);
}

static bool serves(const char *tuned, const char *wanted) {
    const problem a = parsed(tuned), b = parsed(wanted);
    return problem_serves(&a, &b);
}

TEST(keys_are_canonical) {
    assert_form("gemm", PROBLEM_KEY, "gemm m=2048 n=2048 k=2048 dtype=f32 layout=nn");
    assert_form(" gemm\tlayout=NT k=64.0 dtype=float16 n=8 m=1..64 alpha=3 batch=1", PROBLEM_KEY,
                "gemm m=1..64 n=8 k=64 dtype=f16 layout=nt");
    assert_form("gemm m=4 n=4 k=4 beta=0.5", PROBLEM_VARIANT, "gemm dtype=f32 layout=nn reads_c=1");
    assert_form("mine n=5 a=2.0 mode=fast", PROBLEM_FULL, "mine a=2.0 mode=fast n=5");
    assert_form("mine n=5 a=2.0 mode=fast", PROBLEM_KEY, "mine mode=fast n=5");
}

TEST(alignment_follows_the_strides) {
    assert_form("gemm m=1 n=6 k=131 dtype=f16", PROBLEM_KEY,
                "gemm m=1 n=6 k=131 dtype=f16 layout=nn align_a=2 align_b=4 align_c=4");
    assert_form("gemm m=1 n=8 k=131 lda=136 align_c=8", PROBLEM_FULL,
                "gemm m=1 n=8 k=131 dtype=f32 layout=nn lda=136 align_c=8");
    assert_form("gemm m=8..64 n=8 k=8 layout=tn", PROBLEM_KEY,
                "gemm m=8..64 n=8 k=8 dtype=f32 layout=tn align_a=4");
}

TEST(a_kernel_serves_only_what_it_was_verified_for) {
    assert_true(serves("gemm m=1..64 n=8 k=8", "gemm m=64 n=8 k=8 alpha=2 lda=12"));
    assert_true(serves("gemm m=8 n=8 k=8 align_a=4", "gemm m=8 n=8 k=8"));
    assert_false(serves("gemm m=1..64 n=8 k=8", "gemm m=65 n=8 k=8"));
    assert_false(serves("gemm m=1..64 n=8 k=8", "gemm m=60..70 n=8 k=8"));
    assert_false(serves("gemm m=8 n=8 k=8", "gemm m=8 n=8 k=8 lda=9"));
    assert_false(serves("gemm m=8 n=8 k=8", "gemm m=8 n=8 k=8 beta=1"));
    assert_false(serves("mine n=5 mode=fast", "mine n=5"));
    assert_false(serves("mine n=5", "mine n=5 typo=1"));
}

TEST(bad_problems_name_the_cause) {
    static const char *const cases[][2] = {
        {"", "not the name of an operation"},
        {"gemm m=0 n=1 k=1", "m must be from 1 to 2000000000, not 0"},
        {"gemm m=99999999999999999999 n=1 k=1", "m must be a whole number"},
        {"gemm m=9..3 n=1 k=1", "runs backwards"},
        {"gemm m=1...3 n=1 k=1", "m must be a whole number"},
        {"gemm m=1.5 n=1 k=1", "m must be a whole number"},
        {"gemm m=4", "m is given but n is not"},
        {"gemm m=4 m=4", "m is given twice"},
        {"gemm dtpye=f16", "did you mean dtype?"},
        {"gemm dtype=f8", "one of f32, f16"},
        {"gemm alpha=nan", "finite"},
        {"gemm lda=1..4", "lda cannot be a range"},
        {"gemm lda=5", "lda=5 is shorter than a stored row"},
        {"gemm align_b=6", "power of two"},
        {"gemm beta=0 reads_c=1", "contradicts"},
        {"gemm m=2000000000 n=2000000000 k=1", "more than 2^48"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        problem problem;
        error error;
        assert_false(problem_parse(&problem, cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
}

TEST(a_range_is_timed_across_and_checked_at_awkward_sizes) {
    const problem ranged = parsed("gemm m=1..64 n=8 k=8");
    problem points[MAX_TIMING_POINTS];
    assert_int_equal(timing_points(&ranged, points), 4);
    for (int i = 0; i < 4; i++) assert_int_equal(problem_integer(&points[i], "m"), 1 << 2 * i);
    static const int awkward[] = {64, 1, 37, 63, 2, 33, 31};
    for (int i = 0; i < COUNT_OF(awkward); i++) {
        const problem point = check_point(&ranged, i);
        assert_int_equal(problem_integer(&point, "m"), awkward[i]);
        assert_true(problem_serves(&ranged, &point) && !problem_is_ranged(&point));
    }
}

int test_problems(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_are_canonical), cmocka_unit_test(alignment_follows_the_strides),
        cmocka_unit_test(a_kernel_serves_only_what_it_was_verified_for),
        cmocka_unit_test(bad_problems_name_the_cause),
        cmocka_unit_test(a_range_is_timed_across_and_checked_at_awkward_sizes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
