/* A Lua state under limits on memory and time, with the support modules of tuner/space/lua. */
#pragma once

#include "tuner/base/json.h"

#include <lauxlib.h>
#include <lua.h>

enum { LUA_SECONDS = 5, LUA_MEGABYTES = 256 };

/* `path` names the space in messages that Lua gives no place for. */
lua_State *interpreter_open(const char *path, error *error);
void interpreter_close(lua_State *lua);

/* Runs `task` with `context` as its one argument, under the limits. Every other use of the state
 * goes in such a task, where an error unwinds by longjmp: it must own nothing on its stack. */
bool interpreter_protect(lua_State *lua, lua_CFunction task, void *context, error *error);

/* For tasks: pushes a function of main.lua. */
void interpreter_push_function(lua_State *lua, const char *name);

/* For tasks: an empty table becomes an array, and what JSON cannot hold becomes null. */
json_t *interpreter_to_json(lua_State *lua, int index);
void interpreter_push_json(lua_State *lua, json_t *value);

/* For tasks: pushes the text that a value has in generated source, and returns it; or NULL, with
 * nothing pushed, if it has none. 64.0 is "64". */
const char *interpreter_push_text(lua_State *lua, int index, size_t *length);

/* Calls a function of main.lua, and releases `argument`. The caller releases the result. */
json_t *interpreter_call(lua_State *lua, const char *function, json_t *argument, error *error);
