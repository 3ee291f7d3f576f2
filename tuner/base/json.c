#include "tuner/base/json.h"

#include <math.h>
#include <stdio.h>

static void *allocate_bytes(size_t bytes) { return reallocate(NULL, bytes, 1); }

void json_start(void) { json_set_alloc_funcs(allocate_bytes, free); }

const char *get_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t get_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

double get_real(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

bool get_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

json_t *get_array(json_t *object, const char *key) {
    if (!json_object_get(object, key)) json_object_set_new_nocheck(object, key, json_array());
    return json_object_get(object, key);
}

json_t *json_text(const char *text) {
    json_t *value = json_string(text);
    if (value) return value;
    auto_free char *plain = duplicate_text(text);
    for (char *each = plain; *each; each++)
        if ((unsigned char)*each > 127) *each = '?';
    value = json_string(plain);
    return value;
}

json_t *json_figure(double value) { return isfinite(value) ? json_real(value) : json_null(); }

void put_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, json_text(text));
}

void put_integer(json_t *object, const char *key, int64_t value) {
    json_object_set_new(object, key, json_integer(value));
}

void put_real(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, json_figure(value));
}

void put_flag(json_t *object, const char *key, bool value) {
    json_object_set_new(object, key, json_boolean(value));
}

char *json_line(const json_t *value) {
    char *line = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    return line ? line : duplicate_text("null");
}

void json_print(json_t *value) {
    json_dumpf(value, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    fflush(stdout);
    json_decref(value);
}
