/* This reads the text and not the parsed plan, which no longer has the expressions' spelling. */
#include "tuner/export/plan_json.h"

#include "runtime/base/words.h"

#include <string.h>

static const char *next_word(char **rest) {
    const char *word = strtok_r(NULL, " ", rest);
    return word ? word : "";
}

static json_t *next_value(char **rest) {
    const char *word = next_word(rest);
    int64_t integer;
    double real;
    return parse_integer(word, &integer) ? json_integer(integer)
           : parse_real(word, &real)     ? json_real(real)
                                         : json_text(word);
}

static json_t *next_values(char **rest, int64_t count) {
    json_t *values = json_array();
    while (count-- > 0) json_array_append_new(values, next_value(rest));
    return values;
}

/* Adds a member for each name in `layout`. A name with a count after it takes that many words;
 * r is the rank, and s one less. */
static json_t *read_members(json_t *object, const char *layout, char **rest) {
    FOR_PIECES(count, layout, " ") {
        const char *name = strsep(&count, ":");
        const int64_t rank = get_integer(object, "rank");
        json_object_set_new(object, name,
                            !count ? next_value(rest)
                                   : next_values(rest, *count == '3' ? 3 : rank - (*count == 's')));
    }
    return object;
}

static json_t *last_of(const json_t *array) {
    return json_array_get(array, json_array_size(array) - 1);
}

static void read_line(json_t *plan, char *line) {
    static const struct {
        const char *keyword, *list, *layout;
    } statements[] = {
        {"buffer", "inputs", "name alignment"},
        {"integer", "inputs", "name low high multiple need"},
        {"real", "inputs", "name default condition"},
        {"table", "tables", "name hex"},
        {"launch", "steps", "entry grid:3 block:3 shared_bytes"},
        {"memset", "steps", "buffer offset bytes value"},
        {"copy", "steps", "symbol buffer offset bytes"},
        {"pointer", NULL, "buffer offset"},
        {"tensor_map", NULL,
         "buffer offset element swizzle l2_fetch rank extent:r stride:s box:r step:r"}};
    char *rest;
    const char *keyword = strtok_r(line, " ", &rest), *list = NULL, *layout = "value";
    json_t *step = last_of(json_object_get(plan, "steps"));
    if (!keyword || !strcmp(keyword, "end")) return;
    if (!strcmp(keyword, "plan")) {
        read_members(plan, "version", &rest);
    } else if (!strcmp(keyword, "workspace")) {
        json_object_set_new(plan, keyword, read_members(json_object(), "bytes zeroed", &rest));
    } else if (!strcmp(keyword, "cluster") || !strcmp(keyword, "carveout")) {
        read_members(step, keyword[1] == 'l' ? "cluster:3" : keyword, &rest);
    } else if (!strcmp(keyword, "cooperative") || !strcmp(keyword, "programmatic")) {
        put_flag(step, keyword, true);
    } else {
        for (int i = 0; i < COUNT_OF(statements); i++)
            if (!strcmp(keyword, statements[i].keyword))
                list = statements[i].list, layout = statements[i].layout;
        json_t *item = read_members(json_pack("{ss}", "type", keyword), layout, &rest);
        if (!strcmp(get_text(item, "need"), "default")) read_members(item, "default", &rest);
        if (!strcmp(keyword, "launch")) json_object_set_new(item, "arguments", json_array());
        json_array_append_new(
            list ? json_object_get(plan, list) : json_object_get(step, "arguments"), item);
    }
}

json_t *plan_to_json(const char *text) {
    json_t *plan =
        json_pack("{si s[] s{} s[] s[]}", "version", 0, "inputs", "workspace", "tables", "steps");
    FOR_PIECES(line, text, "\n") read_line(plan, line);
    return plan;
}
