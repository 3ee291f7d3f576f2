#include "tuner/space/contents.h"

#include "tuner/base/files.h"
#include "tuner/space/npy.h"

#include <inttypes.h>
#include <string.h>

/* Few enough for one call to stay far within Lua's limits. */
enum { ELEMENTS_PER_CALL = 1 << 16, MAX_FUNCTION_ELEMENTS = 1 << 28 };

typedef struct stretch {
    int instance, buffer;
    int64_t first, count;
    double *values;
} stretch;

static int compute_stretch(lua_State *lua) {
    const stretch *stretch = lua_touserdata(lua, 1);
    interpreter_push_function(lua, "elements");
    lua_pushinteger(lua, stretch->instance);
    lua_pushinteger(lua, stretch->buffer + 1);
    lua_pushinteger(lua, stretch->first);
    lua_pushinteger(lua, stretch->count);
    lua_call(lua, 4, 1);
    memcpy(stretch->values + stretch->first, lua_tostring(lua, -1),
           (size_t)stretch->count * sizeof(double));
    return 0;
}

static bool attach_computed(const instance *instance, int index, json_t *buffer, message *message,
                            error *error) {
    const int64_t total = get_integer(buffer, "largest");
    if (total > MAX_FUNCTION_ELEMENTS)
        return refuse(error, "%s: an init function can fill at most 2^28 elements",
                      get_text(buffer, "place"));
    stretch stretch = {instance->id, index, 0, 0, allocate((size_t)total, sizeof(double))};
    bool ok = true;
    for (; ok && stretch.first < total; stretch.first += stretch.count) {
        stretch.count =
            total - stretch.first < ELEMENTS_PER_CALL ? total - stretch.first : ELEMENTS_PER_CALL;
        ok = interpreter_protect(instance->space->lua, compute_stretch, &stretch, error);
    }
    json_t *init = json_object_get(buffer, "init");
    put_integer(init, "type", TUNE_F64);
    if (ok) message_attach(message, init, "data", stretch.values, (size_t)total * sizeof(double));
    free(stretch.values);
    return ok;
}

static bool attach_file(const char *path, const json_t *buffer, json_t *holder, message *message,
                        error *error) {
    const int64_t wanted = get_integer(buffer, "largest");
    auto_text file = {0};
    npy_array array;
    bool ok = file_read(path, (size_t)1 << 36, &file, error) &&
              (npy_parse(file.data, file.length, &array, error) || fail_in(error, "%s: ", path));
    if (ok && array.count != wanted)
        ok = refuse(error, "%s has %" PRId64 " elements, but \"%s\" has %" PRId64, path,
                    array.count, get_text(buffer, "name"), wanted);
    if (ok) {
        put_integer(holder, "type", array.type);
        message_attach(message, holder, "data", array.data,
                       (size_t)wanted * type_bytes(array.type));
    }
    return ok || fail_in(error, "%s: ", get_text(buffer, "place"));
}

/* Not a way to multiply, such as tf32, nor a pair of numbers. */
static bool is_buffer_type(int type) { return type != TUNE_AUTO && (int)types[type].part == type; }

static bool check_buffer(const json_t *buffer, error *error) {
    const char *name = get_text(buffer, "name");
    const tune_dtype type = type_named(get_text(buffer, "type"));
    const int64_t alignment = get_integer(buffer, "align");
    if (!is_name(name)) return refuse(error, "the name \"%s\" is too long", name);
    if (!is_buffer_type(type)) {
        error_set(error, TUNE_BAD_ARGUMENT, "the type of \"%s\" must be one of", name);
        for (int i = 0; i < TYPE_COUNT; i++)
            if (is_buffer_type(i)) error_append(error, " %s", types[i].name);
        return false;
    }
    return (alignment >= (int64_t)type_bytes(type) && alignment <= 256 &&
            !(alignment & (alignment - 1))) ||
           refuse(error,
                  "the align of \"%s\" must be a power of two from its element's size to 256",
                  name);
}

static bool gather_buffer(const instance *instance, int index, json_t *buffer, message *message,
                          error *error) {
    json_t *init = json_object_get(buffer, "init");
    const char *kind = get_text(init, "kind"), *expected_path = get_text(buffer, "expected_path");
    if (!check_buffer(buffer, error)) return fail_in(error, "%s: ", get_text(buffer, "place"));
    if (strcmp(kind, "function") == 0 && !attach_computed(instance, index, buffer, message, error))
        return false;
    if (strcmp(kind, "file") == 0 &&
        !attach_file(get_text(init, "path"), buffer, init, message, error))
        return false;
    if (*expected_path) {
        if (problem_is_ranged(&instance->problem))
            return refuse(error, "%s: files cannot be the reference for a range",
                          get_text(buffer, "place"));
        json_object_set_new(buffer, "expected", json_object());
        if (!attach_file(expected_path, buffer, json_object_get(buffer, "expected"), message,
                         error))
            return false;
    }
    /* The message goes into every fingerprint, which moving the files must not change. */
    json_object_del(buffer, "place");
    json_object_del(buffer, "expected_path");
    json_object_del(init, "path");
    return true;
}

bool contents_gather(const instance *instance, message *message, error *error) {
    json_t *harness = json_deep_copy(instance->harness);
    json_object_del(harness, "place");
    json_object_set_new(message->body, "harness", harness);
    FOR_ELEMENTS(buffer, json_object_get(harness, "buffers"))
        if (!gather_buffer(instance, (int)buffer_index, buffer, message, error)) return false;
    return true;
}
