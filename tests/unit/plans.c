#include "tests/unit/suites.h"

#include "runtime/plan/binding.h"
#include "tuner/export/plan_json.h"

static const char example[] = "plan 1\n"
                              "buffer x 16\n"
                              "integer n 1 64 1 required\n"
                              "integer stride n 1000 4 optional\n"
                              "real scale 0.5 nonzero\n"
                              "workspace 1024 256\n"
                              "table twiddles 00ff10\n"
                              "memset workspace 256 (n*4) 0\n"
                              "copy taps twiddles 0 3\n"
                              "launch kernel ceil_div(n,8) 1 1 128 1 1 4096\n"
                              "  cluster 2 1 1\n"
                              "  programmatic\n"
                              "  pointer x 0\n"
                              "  tensor_map x 0 2 128 256 2 n 9 (stride*2) 64 8 1 2\n"
                              "  f32 scale\n"
                              "  f64 -1.5\n"
                              "end\n";

static int only_n(const void *context, const char *name) {
    (void)context;
    return strcmp(name, "n") == 0 ? 0 : -1;
}

static bool evaluate(const char *text, int64_t n, int64_t *value) {
    expression_pool pool = {0};
    expression root;
    error error;
    bool ok = expression_parse(&pool, text, only_n, NULL, &root, &error);
    if (ok) *value = expression_value(&pool, root, &n, &ok);
    expression_pool_free(&pool);
    return ok;
}

TEST(expressions_round_as_lua_does_and_notice_overflow) {
    static const struct {
        const char *text;
        int64_t value;
    } right[] = {{"ceil_div(n,4)", 2},         {"(n/4)", 1},   {"((0-n)/4)", -2},
                 {"ceil_div((0-n),4)", -1},    {"(n--3)", 10}, {"min(n,max(2,3))", 3},
                 {"(n*4294967296)", 7LL << 32}};
    static const char *const wrong[] = {
        "", "(n", "n)", "n+1", "(m+1)", "sqrt(n,2)", "(n/0)", "(n%2)", "(n*9223372036854775807)"};
    int64_t value = 0;
    for (int i = 0; i < COUNT_OF(right); i++) {
        assert_true(evaluate(right[i].text, 7, &value));
        assert_int_equal(value, right[i].value);
    }
    for (int i = 0; i < COUNT_OF(wrong); i++) assert_false(evaluate(wrong[i], 7, &value));
    char deep[4096] = "";
    memset(deep, '(', sizeof deep - 1);
    assert_false(evaluate(deep, 7, &value));
}

TEST(a_plan_carries_every_kind_of_step) {
    error error;
    plan *plan = plan_parse(example, &error);
    assert_non_null(plan);
    assert_int_equal(plan->step_count, 3);
    assert_int_equal(plan->zeroed_bytes, 256);
    assert_memory_equal(plan->tables[0].data, "\x00\xff\x10", 3);
    assert_int_equal(plan->steps[1].address.space, IN_TABLE);
    assert_true(plan->steps[2].programmatic && !plan->steps[2].cooperative &&
                plan->steps[2].cluster[0]);
    assert_int_equal(plan->tensor_maps[0].swizzle, 3);
    assert_true(plan->steps[2].arguments[3].real == -1.5);
    plan_free(plan);

    json_t *document = plan_to_json(example);
    char *text = json_line(document);
    assert_contains(text, "\"grid\":[\"ceil_div(n,8)\",1,1]");
    assert_contains(text, "\"box\":[64,8],\"buffer\":\"x\",\"element\":2,\"extent\":[\"n\",9]");
    free(text);
    json_decref(document);
}

TEST(a_damaged_plan_is_refused_or_still_well_formed) {
    error error;
    for (size_t length = 0; length < sizeof example - 2; length++) {
        char *text = duplicate_text(example);
        for (const char *damage = " \n-9(x"; *damage; damage++) {
            text[length] = *damage;
            plan_free(plan_parse(text, &error));
        }
        text[length] = '\0';
        assert_null(plan_parse(text, &error));
        assert_int_equal(error.status, TUNE_BAD_PLAN);
        free(text);
    }
    assert_null(plan_parse("plan 2\nend\n", &error));
    assert_contains(error.message, "later release");
}

TEST(defaults_follow_earlier_inputs) {
    static _Alignas(16) char memory[16];
    error error;
    plan *plan = plan_parse(example, &error);
    assert_non_null(plan);
    for (int n = 8; n <= 9; n++) {
        const tune_argument arguments[] = {tune_integer("n", n), tune_buffer("x", memory)};
        binding binding = {0};
        assert_true(binding_add(&binding, plan, arguments, 2, &error));
        assert_int_equal(binding_finish(&binding, plan, &error), n == 8);
        assert_int_equal(binding.values[plan_input_named(plan, "stride")], n);
        assert_true(n == 9 || binding_real(&binding, plan_input_named(plan, "scale")) == 0.5);
    }
    assert_contains(error.message, "stride=9, but the kernel needs a multiple of 4");
    plan_free(plan);
}

int test_plans(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_round_as_lua_does_and_notice_overflow),
        cmocka_unit_test(a_plan_carries_every_kind_of_step),
        cmocka_unit_test(a_damaged_plan_is_refused_or_still_well_formed),
        cmocka_unit_test(defaults_follow_earlier_inputs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
