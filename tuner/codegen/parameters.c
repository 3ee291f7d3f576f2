#include "tuner/codegen/parameters.h"

#include "runtime/base/driver.h"
#include "tuner/codegen/candidate.h"

#include <string.h>

typedef struct signature {
    LIST(long) bytes;
    text names;
} signature;

static void add(signature *signature, long bytes, const char *name) {
    LIST_ADD(signature->bytes, bytes);
    text_add(&signature->names, "%s%s", signature->bytes.count > 1 ? ", " : "", name);
}

static signature arguments_of(const plan_step *step) {
    static const struct {
        const char *name;
        long bytes;
    } kinds[] = {
        [PASS_POINTER] = {"pointer", 8}, [PASS_TENSOR_MAP] = {"tensor map", sizeof(CUtensorMap)},
        [PASS_I32] = {"i32", 4},         [PASS_U32] = {"u32", 4},
        [PASS_I64] = {"i64", 8},         [PASS_U64] = {"u64", 8},
        [PASS_F32] = {"f32", 4},         [PASS_F64] = {"f64", 8}};
    signature given = {0};
    text_add(&given.names, "(");
    for (int i = 0; i < step->argument_count; i++)
        add(&given, kinds[step->arguments[i].kind].bytes, kinds[step->arguments[i].kind].name);
    return given;
}

/* Reads ".param .u64 name" and ".param .align 64 .b8 name[128]" from between the parentheses. */
static signature parameters_of(const char *list) {
    signature taken = {0};
    text_add(&taken.names, "(");
    auto_free char *inside = formatted("%.*s", (int)strcspn(list, ")"), list);
    FOR_PIECES(each, inside, ",") {
        if (!strstr(each, ".param")) break;
        const char *type = strchr(each, '.'), *count = strchr(each, '[');
        while (type && !(strchr("bsuf", type[1]) && type[1] && type[2] >= '1' && type[2] <= '9'))
            type = strchr(type + 1, '.');
        const long bytes =
            (type ? strtol(type + 2, NULL, 10) / 8 : 0) * (count ? strtol(count + 1, NULL, 10) : 1);
        auto_free char *name = formatted("%ld bytes", bytes);
        add(&taken, bytes, name);
    }
    return taken;
}

/* A plan has no argument of less than four bytes, so that is no excess for a bool or a short. */
static parameter_fit fit_of(const signature *given, const signature *taken) {
    if (given->bytes.count < taken->bytes.count) return PARAMETERS_UNMET;
    parameter_fit fit =
        given->bytes.count > taken->bytes.count ? PARAMETERS_EXCEEDED : PARAMETERS_MATCH;
    for (int i = 0; i < taken->bytes.count; i++) {
        if (given->bytes.items[i] < taken->bytes.items[i]) return PARAMETERS_UNMET;
        if (given->bytes.items[i] > taken->bytes.items[i] && given->bytes.items[i] > 4)
            fit = PARAMETERS_EXCEEDED;
    }
    return fit;
}

static void signature_free(signature *signature) {
    free(signature->bytes.items);
    text_free(&signature->names);
}

parameter_fit parameters_compare(const char *plan_text, const char *ptx, error *finding) {
    static const char *const verdicts[] = {
        [PARAMETERS_EXCEEDED] = "has extra or wider arguments, so the kernel sees only a part",
        [PARAMETERS_UNMET] = "has too few arguments, or one that is too narrow"};
    auto_plan *plan = plan_parse(plan_text, finding);
    if (!plan) return PARAMETERS_UNMET;
    parameter_fit worst = PARAMETERS_MATCH;
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kind != STEP_LAUNCH) continue;
        auto_free char *heading = formatted(".entry %s(", step->symbol);
        const char *found = strstr(ptx, heading);
        AT_SCOPE_END(signature_free)
        signature given = arguments_of(step),
                  taken = parameters_of(found ? found + strlen(heading) : "");
        const parameter_fit fit = found ? fit_of(&given, &taken) : PARAMETERS_MATCH;
        if (fit > worst)
            error_set(finding, TUNE_BAD_ARGUMENT,
                      "the launch of %s %s\n  it passes %s)\n  the kernel takes %s)", step->symbol,
                      verdicts[fit], given.names.data, taken.names.data);
        if (fit > worst) worst = fit;
    }
    return worst;
}
