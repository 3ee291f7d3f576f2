/* libFuzzer's entry to each of the project's parsers. $TUNE_FUZZ names one. What a parser accepts
 * is also used, since its users trust it. */
#include "runtime/likeness.h"
#include "runtime/plan/plan.h"
#include "tuner/cli/headings.h"
#include "tuner/cli/shapes.h"
#include "tuner/codegen/candidate.h"
#include "tuner/codegen/parameters.h"
#include "tuner/codegen/resources.h"
#include "tuner/export/launchers.h"
#include "tuner/export/plan_json.h"
#include "tuner/report/sass.h"
#include "tuner/space/npy.h"
#include "tuner/traces/traces.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static error failure;
static gpu hopper;

static void require(bool condition) {
    if (!condition) abort();
}

static const char *as_file(const text *input) {
    static int file = -1;
    static char path[64];
    if (file < 0) snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("input", 0));
    require(ftruncate(file, 0) == 0 &&
            pwrite(file, input->data, input->length, 0) == (ssize_t)input->length);
    return path;
}

/* A problem's text gives the problem back. */
static void fuzz_problem(const text *input) {
    problem first, second;
    if (!problem_parse(&first, input->data, &failure)) return;
    const problem_words once = problem_text(&first, PROBLEM_FULL);
    require(problem_parse(&second, once.text, &failure));
    require(strcmp(once.text, problem_text(&second, PROBLEM_FULL).text) == 0);
    require(problem_serves(&first, &second));
}

static void fuzz_csv(const text *input) {
    const char *path = as_file(input);
    const operation *operation = headings_guess_operation(path, &failure);
    request_list requests = {0};
    problem base;
    require(problem_start(&base, operation ? operation->name : "gemm", &failure));
    shapes_read(path, &base, &requests, &failure);
    free(requests.items);
}

static void fuzz_trace(const text *input) {
    const operation *operation = NULL;
    auto_free request_list requests = {0};
    trace_read(as_file(input), &operation, &requests, &failure);
}

static void fuzz_plan(const text *input) {
    plan *parsed = plan_parse(input->data, &failure);
    if (!parsed) return;
    plan_free(parsed);
    json_decref(resources_describe(&(candidate){.plan = input->data}, &hopper, &failure));
    json_decref(plan_to_json(input->data));
    parameters_compare(input->data, input->data, &failure);
    launchers launchers = {.name = "name"};
    const variant only = {.candidate = &(candidate){.plan = input->data, .config = ""}};
    require(launchers_add(&launchers, (const char *[]){"label", NULL}, "key", &only, 1, &failure));
    launchers_free(&launchers);
}

static void fuzz_npy(const text *input) {
    char *exact = duplicate(input->data, input->length);
    npy_array array;
    if (npy_parse(exact, input->length, &array, &failure))
        require((const char *)array.data + (size_t)array.count * type_bytes(array.type) <=
                exact + input->length);
    free(exact);
}

static void fuzz_template(const text *input) {
    lua_State *lua = interpreter_open("fuzzed", &failure);
    require(lua);
    candidate *made = candidate_of_template(lua, as_file(input), json_object(), &hopper, &failure);
    if (made) free(source_locate(&made->source, SOURCE_NAME "(2): error"));
    candidate_free(made);
    interpreter_close(lua);
}

static void fuzz_sass(const text *input) { json_decref(sass_describe(input->data, "k")); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static const char *const names[] = {"problem",  "csv",  "plan",  "npy",
                                        "template", "sass", "trace", NULL};
    static void (*const parsers[])(const text *) = {fuzz_problem,  fuzz_csv,  fuzz_plan, fuzz_npy,
                                                    fuzz_template, fuzz_sass, fuzz_trace};
    const char *name = getenv("TUNE_FUZZ");
    const int chosen = name ? word_index(names, name) : -1;
    if (chosen < 0) abort();
    if (!*hopper.arch) json_start();
    require(*hopper.arch || gpu_assume("sm_90a", &hopper, &failure));
    text input = {0};
    text_add_bytes(&input, data, bytes);
    parsers[chosen](&input);
    text_free(&input);
    return 0;
}
