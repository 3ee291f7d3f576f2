/* Shorthands over Jansson. Its allocator is ours, so building a value cannot fail. */
#pragma once

#include "tuner/base/memory.h"

#include <jansson.h>

/* Loops that declare their variables. That over an array's elements also has NAME_index. */
#define FOR_ELEMENTS(name, array)                                                                  \
    for (size_t name##_index = 0; name##_index < json_array_size(array); name##_index++)           \
        for (json_t * (name) = json_array_get(array, name##_index); (name); (name) = NULL)
#define FOR_MEMBERS(key, value, object)                                                            \
    for (const char *(key) = json_object_iter_key(json_object_iter(object)); (key);                \
         (key) =                                                                                   \
             json_object_iter_key(json_object_iter_next(object, json_object_key_to_iter(key))))    \
        for (json_t * (value) = json_object_get(object, key); (value); (value) = NULL)

/* Call once, before any other use of Jansson. */
void json_start(void);

/* A missing member reads as "", 0, NaN or false. */
const char *get_text(const json_t *object, const char *key) NEVER_NULL;
int64_t get_integer(const json_t *object, const char *key);
double get_real(const json_t *object, const char *key);
bool get_flag(const json_t *object, const char *key);

/* Adds an empty one if there is none. */
json_t *get_array(json_t *object, const char *key);

/* Bytes that are not UTF-8 become '?'. */
json_t *json_text(const char *text);

/* null unless the value is finite. */
json_t *json_figure(double value);

void put_text(json_t *object, const char *key, const char *text);
void put_integer(json_t *object, const char *key, int64_t value);
void put_real(json_t *object, const char *key, double value);
void put_flag(json_t *object, const char *key, bool value);

/* On one line, with sorted keys, so that equal values give equal text. The caller frees it. */
char *json_line(const json_t *value) NEVER_NULL;

/* Prints one line to stdout, with figures to six digits, and releases the value. */
void json_print(json_t *value);
