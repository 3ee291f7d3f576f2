#include "tuner/space/config.h"

#include <math.h>
#include <string.h>

enum { LOOK_EFFORT = 2000000 };

static const char *value_text(const param *param, int position) {
    return json_string_value(json_array_get(param->texts, (size_t)position));
}

static int value_count(const param *param) { return (int)json_array_size(param->texts); }

char *config_format(const family *family, const point *point) {
    text config = {0};
    text_add(&config, "family=%s", family->name);
    for (int i = 0; i < family->param_count; i++)
        text_add(&config, ",%s=%s", family->params[i].name,
                 value_text(&family->params[i], point->at[i]));
    return text_take(&config);
}

static char *trimmed(char *word) {
    word += strspn(word, " ");
    for (size_t end = strlen(word); end > 0 && word[end - 1] == ' ';) word[--end] = '\0';
    return word;
}

/* Fills an object with strings, in the order of the text. */
static bool split(const char *text, json_t *settings, error *error) {
    FOR_PIECES(value, text, ",") {
        const char *name = trimmed(strsep(&value, "="));
        if (!value && !*name) continue;
        if (value && json_object_get(settings, name))
            return refuse(error, "%s is given twice", name);
        if (!value || json_object_set_new(settings, name, json_text(trimmed(value))) != 0)
            return refuse(error, "expected name=value, not \"%s\"", name);
    }
    return true;
}

static int position_of(const param *param, const char *text) {
    double number;
    const bool numeric = parse_real(text, &number);
    for (int i = 0; i < value_count(param); i++) {
        const json_t *value = json_array_get(param->values, (size_t)i);
        if (strcmp(value_text(param, i), text) == 0 ||
            (numeric && json_is_real(value) && json_real_value(value) == number))
            return i;
    }
    return -1;
}

static int param_named(const family *family, const char *name) {
    for (int i = 0; i < family->param_count; i++)
        if (strcmp(family->params[i].name, name) == 0) return i;
    return -1;
}

static bool fix_one(family *family, const char *name, const char *value, error *error) {
    const int index = param_named(family, name);
    if (index < 0) {
        spelling spelling = {.typed = name};
        for (int i = 0; i < family->param_count; i++)
            spelling_offer(&spelling, family->params[i].name);
        error_set(error, TUNE_BAD_ARGUMENT, "%s has no parameter \"%s\"", family->name, name);
        spelling_advise(&spelling, "", error);
        return false;
    }
    param *param = &family->params[index];
    param->fixed = position_of(param, value);
    if (param->fixed >= 0) return true;
    error_set(error, TUNE_BAD_ARGUMENT, "%s has no %s=%s; it has", family->name, name, value);
    for (int i = 0; i < min_int(value_count(param), 40); i++)
        error_append(error, "%s %s", i ? "," : "", value_text(param, i));
    return false;
}

static bool fix_family(family *family, json_t *settings, error *error) {
    FOR_MEMBERS(name, value, settings)
        if (strcmp(name, "family") != 0 && !fix_one(family, name, json_string_value(value), error))
            return false;
    return true;
}

/* Leaves the constraints' counts as if it had not looked. */
static bool has_candidates(family *family, const domain *domain) {
    walk walk = {0};
    int64_t effort = LOOK_EFFORT;
    const bool found = walk_next(domain, &walk, &effort);
    for (int i = 0; i < family->constraint_count; i++)
        family->constraints[i].tested = family->constraints[i].rejected = 0;
    return found;
}

/* Waives all the preferences, then takes back each that leaves room for a candidate. */
static void waive_preferences(family *family, const domain *domain) {
    constraint *constraints = family->constraints;
    bool prefers = false;
    for (int i = 0; i < family->constraint_count; i++) prefers |= constraints[i].preference;
    if (!prefers || has_candidates(family, domain)) return;
    for (int i = 0; i < family->constraint_count; i++)
        constraints[i].waived = constraints[i].preference;
    for (int i = 0; i < family->constraint_count; i++) {
        if (!constraints[i].waived) continue;
        constraints[i].waived = false;
        constraints[i].waived = !has_candidates(family, domain);
    }
}

/* A family that exists but does not apply is no typing mistake: another problem may suit it. */
static bool refuse_family(const instance *instance, const char *name, error *error) {
    const json_t *families = json_object_get(instance->space->description, "families");
    error_set(error, TUNE_BAD_ARGUMENT, "%s has no family \"%s\"; it has", instance->space->path,
              name);
    FOR_ELEMENTS(known, families) {
        if (strcmp(json_string_value(known), name) == 0)
            return fail(error, TUNE_MISS, "%s does not apply to %s on %s", name,
                        problem_text(&instance->problem, PROBLEM_KEY).text, instance->gpu->arch);
        error_append(error, "%s %s", known_index ? "," : "", json_string_value(known));
    }
    return false;
}

bool config_fix(instance *instance, const char *text, error *error) {
    json_auto_t *settings = json_object();
    if (text && !split(text, settings, error)) return fail_in(error, "--config: ");
    const char *only = json_string_value(json_object_get(settings, "family"));
    bool any = !only && instance->family_count == 0;
    if (only) refuse_family(instance, only, error);
    for (int i = instance->family_count - 1; i >= 0; i--) {
        family *family = &instance->families[i];
        family->excluded =
            (only && strcmp(only, family->name) != 0) || !fix_family(family, settings, error);
        if (!family->excluded) waive_preferences(family, &instance->domains[i]);
        any = any || !family->excluded;
    }
    return any || fail_in(error, "--config: ");
}

/* A parameter that is newer than the configuration takes its first value. */
static int nearest_position(const param *param, const char *text) {
    double wanted, least = INFINITY;
    int nearest = *text ? value_count(param) / 2 : 0;
    for (int i = 0; parse_real(text, &wanted) && i < value_count(param); i++) {
        const double gap =
            fabs(json_number_value(json_array_get(param->values, (size_t)i)) - wanted);
        if (gap < least) least = gap, nearest = i;
    }
    return nearest;
}

static bool locate(const instance *instance, const char *text, bool exactly, point *point) {
    error malformed;
    json_auto_t *settings = json_object();
    if (!split(text, settings, &malformed)) return false;
    const char *name = json_string_value(json_object_get(settings, "family"));
    int index = 0;
    while (index < instance->family_count &&
           (name ? strcmp(instance->families[index].name, name) != 0 : instance->family_count > 1))
        index++;
    bool found = index < instance->family_count;
    const family *family = &instance->families[index];
    if (found && exactly)
        found = (int)json_object_size(settings) == family->param_count + (name != NULL);
    *point = (struct point){.family = (uint16_t)index};
    for (int i = 0; found && i < family->param_count; i++) {
        const char *value = get_text(settings, family->params[i].name);
        int position = position_of(&family->params[i], value);
        if (position < 0 && !exactly) position = nearest_position(&family->params[i], value);
        point->at[i] = (uint16_t)position;
        found = position >= 0;
    }
    return found;
}

bool config_find(const instance *instance, const char *text, point *point) {
    return locate(instance, text, true, point);
}

bool config_approach(const instance *instance, const char *text, point *point) {
    return locate(instance, text, false, point);
}

json_t *config_to_json(const char *text) {
    error malformed;
    json_auto_t *settings = json_object();
    if (!split(text, settings, &malformed)) return json_null();
    FOR_MEMBERS(name, value, settings) {
        json_auto_t *typed = json_loads(json_string_value(value), JSON_DECODE_ANY, NULL);
        if (strcmp(name, "family") != 0 && (json_is_number(typed) || json_is_boolean(typed)))
            json_object_set(settings, name, typed);
    }
    return json_incref(settings);
}
