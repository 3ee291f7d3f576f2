#include "tuner/space/interpreter.h"

#include "runtime/base/words.h"
#include "runtime/types.h"
#include "tuner/base/files.h"
#include "tuner/base/warning.h"

#include <lualib.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { TICKS_PER_SECOND = 4, MAX_NESTING = 16 };

typedef struct limits {
    size_t used;
    char *path;
    /* What a native function is about to hand to Lua. It lives here because handing over can fail.
     */
    char *outgoing;
} limits;

static limits *limits_of(lua_State *lua) {
    void *data;
    lua_getallocf(lua, &data);
    return data;
}

/* ---- Limits ---- */

static void *allocate_within_limit(void *data, void *block, size_t old_size, size_t new_size) {
    limits *limits = data;
    const size_t others = limits->used - (block ? old_size : 0);
    if (new_size == 0) {
        free(block);
        limits->used = others;
        return NULL;
    }
    void *moved = others + new_size > (size_t)LUA_MEGABYTES << 20 ? NULL : realloc(block, new_size);
    if (moved) limits->used = others + new_size;
    return moved;
}

/* A signal handler has no other way to find the state. */
static lua_State *volatile running;
static volatile sig_atomic_t ticks;

/* The innermost place in a space or template, or the space alone. */
static void describe_place(lua_State *lua, char *text, size_t size) {
    lua_Debug frame;
    snprintf(text, size, "%s", limits_of(lua)->path);
    for (int level = 0; lua_getstack(lua, level, &frame) && lua_getinfo(lua, "Sl", &frame);
         level++) {
        if (frame.currentline <= 0 || strncmp(frame.source, "@builtin:tuner/", 15) == 0) continue;
        snprintf(text, size, "%s:%d", frame.source + 1, frame.currentline);
        return;
    }
}

/* It fires at every instruction, so pcall catches the error only to meet it again. */
static void stop_running(lua_State *lua, lua_Debug *event) {
    (void)event;
    char place[1024];
    describe_place(lua, place, sizeof place);
    lua_pushfstring(lua, "%s: Lua ran for more than %d seconds", place, LUA_SECONDS);
    lua_error(lua);
}

/* Hooks do not fire inside a slow pattern, and nothing can unwind that safely, so a
 * second later the command ends. The state is not changing then, which makes reading it safe. */
static void tick(int signal_number) {
    (void)signal_number;
    lua_State *lua = running;
    if (!lua || ++ticks < LUA_SECONDS * TICKS_PER_SECOND) return;
    lua_sethook(lua, stop_running, LUA_MASKCOUNT, 1);
    if (ticks < (LUA_SECONDS + 1) * TICKS_PER_SECOND) return;
    char place[1024], message[1200];
    describe_place(lua, place, sizeof place);
    const int length = snprintf(message, sizeof message,
                                "tune: %s: Lua ran for more than %d seconds\n", place, LUA_SECONDS);
    _exit(write(STDERR_FILENO, message, (size_t)length) < 0 ? 1 : 2);
}

/* Lua cannot block, so processor time is all the time it takes; unlike the wall clock, it does
 * not run on while the command is suspended. */
static bool start_ticking(void) {
    const struct sigaction action = {.sa_handler = tick, .sa_flags = SA_RESTART};
    const struct timeval period = {0, 1000000 / TICKS_PER_SECOND};
    const struct itimerval timer = {period, period};
    return sigaction(SIGPROF, &action, NULL) == 0 && setitimer(ITIMER_PROF, &timer, NULL) == 0;
}

/* Gives a message its place, unless it starts with one in a user's file. */
static int locate_error(lua_State *lua) {
    const char *message = luaL_tolstring(lua, 1, NULL), *colon = strstr(message, ": ");
    const bool placed = colon && colon > message && colon[-1] >= '0' && colon[-1] <= '9';
    const bool ours = placed && strncmp(message, "builtin:tuner/", 14) == 0;
    char place[1024];
    describe_place(lua, place, sizeof place);
    if ((!placed || ours) && strncmp(message, place, strlen(place)) != 0)
        lua_pushfstring(lua, "%s: %s", place, ours ? colon + 2 : message);
    return 1;
}

bool interpreter_protect(lua_State *lua, lua_CFunction task, void *context, error *error) {
    lua_pushcfunction(lua, locate_error);
    lua_pushcfunction(lua, task);
    lua_pushlightuserdata(lua, context);
    ticks = 0;
    running = lua;
    const int status = lua_pcall(lua, 1, 0, -3);
    running = NULL;
    lua_sethook(lua, NULL, 0, 0);
    if (status == LUA_ERRMEM) {
        error_set(error, TUNE_BAD_ARGUMENT, "%s: Lua needs more than %d MB", limits_of(lua)->path,
                  LUA_MEGABYTES);
    } else if (status != LUA_OK) {
        error_set(error, TUNE_BAD_ARGUMENT, "%s", lua_tostring(lua, -1));
    }
    lua_settop(lua, 0);
    return status == LUA_OK;
}

/* ---- Values ---- */

const char *interpreter_push_text(lua_State *lua, int index, size_t *length) {
    index = lua_absindex(lua, index);
    const int type = lua_type(lua, index);
    if (type == LUA_TNUMBER && !lua_isinteger(lua, index)) {
        char text[NUMBER_SIZE];
        if (!isfinite(lua_tonumber(lua, index))) return NULL;
        format_real(lua_tonumber(lua, index), text);
        lua_pushstring(lua, text);
        return lua_tolstring(lua, -1, length);
    }
    if (type != LUA_TNUMBER && type != LUA_TSTRING && type != LUA_TBOOLEAN) {
        if (luaL_getmetafield(lua, index, "__tostring") == LUA_TNIL) return NULL;
        lua_pop(lua, 1);
    }
    return luaL_tolstring(lua, index, length);
}

static json_t *to_json(lua_State *lua, int depth) {
    if (lua_isinteger(lua, -1)) return json_integer(lua_tointeger(lua, -1));
    if (lua_type(lua, -1) == LUA_TNUMBER) return json_figure(lua_tonumber(lua, -1));
    if (lua_type(lua, -1) == LUA_TSTRING) return json_text(lua_tostring(lua, -1));
    if (lua_isboolean(lua, -1)) return json_boolean(lua_toboolean(lua, -1));
    if (!lua_istable(lua, -1) || depth > MAX_NESTING || !lua_checkstack(lua, 3)) return json_null();
    json_t *array = json_array(), *object = json_object();
    for (lua_Integer i = 1; lua_rawgeti(lua, -1, i) != LUA_TNIL; i++, lua_pop(lua, 1))
        json_array_append_new(array, to_json(lua, depth + 1));
    for (; lua_next(lua, -2); lua_pop(lua, 1))
        if (lua_type(lua, -2) == LUA_TSTRING)
            json_object_set_new(object, lua_tostring(lua, -2), to_json(lua, depth + 1));
    const bool named = json_object_size(object) > 0;
    json_decref(named ? array : object);
    return named ? object : array;
}

json_t *interpreter_to_json(lua_State *lua, int index) {
    lua_pushvalue(lua, index);
    json_t *value = to_json(lua, 0);
    lua_pop(lua, 1);
    return value;
}

void interpreter_push_json(lua_State *lua, json_t *value) {
    luaL_checkstack(lua, 2, NULL);
    if (json_is_integer(value)) {
        lua_pushinteger(lua, json_integer_value(value));
    } else if (json_is_real(value)) {
        lua_pushnumber(lua, json_real_value(value));
    } else if (json_is_boolean(value)) {
        lua_pushboolean(lua, json_is_true(value));
    } else if (json_is_string(value)) {
        lua_pushstring(lua, json_string_value(value));
    } else {
        lua_newtable(lua);
        FOR_ELEMENTS(member, value) {
            interpreter_push_json(lua, member);
            lua_rawseti(lua, -2, (lua_Integer)member_index + 1);
        }
        FOR_MEMBERS(key, member, value) {
            interpreter_push_json(lua, member);
            lua_setfield(lua, -2, key);
        }
    }
}

/* ---- The table `native`, for the support modules ---- */

/* Pushes text that was allocated, or nil. */
static int hand_over(lua_State *lua, char *text) {
    limits *limits = limits_of(lua);
    free(limits->outgoing);
    lua_pushstring(lua, limits->outgoing = text);
    return 1;
}

static int native_warn(lua_State *lua) {
    warn("%s", luaL_checkstring(lua, 1));
    return 0;
}

static int native_read(lua_State *lua) {
    error error;
    char *text = file_read_text(luaL_checkstring(lua, 1), MAX_SOURCE_BYTES, &error);
    return text ? hand_over(lua, text) : luaL_error(lua, "%s", error.message);
}

static int native_find(lua_State *lua) {
    return hand_over(lua, file_find(luaL_checkstring(lua, 1), luaL_checkstring(lua, 2)));
}

static int native_beside(lua_State *lua) {
    return hand_over(lua, path_beside(luaL_checkstring(lua, 1), luaL_checkstring(lua, 2)));
}

static int native_format(lua_State *lua) {
    if (!interpreter_push_text(lua, 1, NULL)) luaL_tolstring(lua, 1, NULL);
    return 1;
}

static int native_advise(lua_State *lua) {
    spelling spelling = {.typed = luaL_checkstring(lua, 1)};
    for (lua_Integer i = 1; lua_rawgeti(lua, 2, i) != LUA_TNIL; i++, lua_pop(lua, 1))
        if (lua_type(lua, -1) == LUA_TSTRING) spelling_offer(&spelling, lua_tostring(lua, -1));
    error advice = {0};
    spelling_advise(&spelling, "", &advice);
    lua_pushstring(lua, advice.message);
    return 1;
}

static int native_hex(lua_State *lua) {
    size_t count;
    const char *bytes = luaL_checklstring(lua, 1, &count);
    return hand_over(lua, in_hex(bytes, count));
}

static int native_print(lua_State *lua) {
    fprintf(stderr, "%s\n", luaL_checkstring(lua, 1));
    return 0;
}

/* The table of types, both in the order of their codes and by name. */
static void push_types(lua_State *lua) {
    lua_newtable(lua);
    for (int code = 0; code < TYPE_COUNT; code++) {
        const type_row *row = &types[code];
        json_t *described =
            json_pack("{ss si si ss ss}", "name", row->name, "code", code, "bytes", row->bits / 8,
                      "part", types[row->part].name, "cuda", row->cuda);
        interpreter_push_json(lua, described);
        json_decref(described);
        lua_pushvalue(lua, -1);
        lua_setfield(lua, -3, row->name);
        lua_rawseti(lua, -2, code + 1);
    }
}

/* ---- Opening ---- */

/* support(name) runs a support module once and returns its table. */
static int support(lua_State *lua) {
    const char *path =
        lua_pushfstring(lua, "@builtin:tuner/space/lua/%s.lua", luaL_checkstring(lua, 1));
    if (lua_getfield(lua, LUA_REGISTRYINDEX, path) != LUA_TNIL) return 1;
    lua_pushcfunction(lua, native_read);
    lua_pushstring(lua, path + 1);
    lua_call(lua, 1, 1);
    const char *source = lua_tostring(lua, -1);
    if (luaL_loadbufferx(lua, source, strlen(source), path, "t") != LUA_OK) lua_error(lua);
    lua_call(lua, 0, 1);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, LUA_REGISTRYINDEX, path);
    return 1;
}

static int open_libraries(lua_State *lua) {
    static const luaL_Reg libraries[] = {{LUA_GNAME, luaopen_base},
                                         {"table", luaopen_table},
                                         {"string", luaopen_string},
                                         {"math", luaopen_math},
                                         {"debug", luaopen_debug}};
    static const luaL_Reg natives[] = {
        {"read", native_read},     {"find", native_find},     {"beside", native_beside},
        {"format", native_format}, {"advise", native_advise}, {"hex", native_hex},
        {"print", native_print},   {"warn", native_warn},     {NULL, NULL}};
    for (int i = 0; i < COUNT_OF(libraries); i++)
        luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
    lua_newtable(lua);
    luaL_setfuncs(lua, natives, 0);
    push_types(lua);
    lua_setfield(lua, -2, "types");
    lua_setglobal(lua, "native");
    lua_register(lua, "support", support);
    lua_pushcfunction(lua, support);
    lua_pushliteral(lua, "main");
    lua_call(lua, 1, 1);
    lua_setfield(lua, LUA_REGISTRYINDEX, "main");
    return 0;
}

lua_State *interpreter_open(const char *path, error *error) {
    limits *limits = allocate(1, sizeof *limits);
    lua_State *lua = start_ticking() ? lua_newstate(allocate_within_limit, limits) : NULL;
    if (!lua) {
        free(limits);
        error_set(error, TUNE_SYSTEM_ERROR, "cannot start Lua");
        return NULL;
    }
    limits->path = duplicate_text(path);
    if (interpreter_protect(lua, open_libraries, NULL, error)) return lua;
    interpreter_close(lua);
    return NULL;
}

void interpreter_close(lua_State *lua) {
    if (!lua) return;
    limits *limits = limits_of(lua);
    lua_close(lua);
    free(limits->path);
    free(limits->outgoing);
    free(limits);
}

void interpreter_push_function(lua_State *lua, const char *name) {
    lua_getfield(lua, LUA_REGISTRYINDEX, "main");
    lua_getfield(lua, -1, name);
    lua_remove(lua, -2);
}

typedef struct call {
    const char *function;
    json_t *argument, *result;
} call;

static int call_with_json(lua_State *lua) {
    call *call = lua_touserdata(lua, 1);
    interpreter_push_function(lua, call->function);
    interpreter_push_json(lua, call->argument);
    lua_call(lua, 1, 1);
    call->result = interpreter_to_json(lua, -1);
    return 0;
}

json_t *interpreter_call(lua_State *lua, const char *function, json_t *argument, error *error) {
    call call = {function, argument, NULL};
    interpreter_protect(lua, call_with_json, &call, error);
    json_decref(argument);
    return call.result;
}
