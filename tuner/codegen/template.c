/* A template becomes a Lua chunk, line for line, so that Lua's own errors name the right line.
 * A line of CUDA becomes _emit(line, "text", (expression), "text", ...). */
#include "tuner/codegen/template.h"

#include "tuner/base/files.h"

#include <string.h>

enum { MAX_INCLUDE_DEPTH = 32 };

typedef struct expansion {
    source *source;
    const json_t *includes;
    int open[MAX_INCLUDE_DEPTH], depth;
} expansion;

/* Upvalues of the two functions that a chunk is given. ONCE is the set of files that have said
 * #pragma once. */
enum { EXPANSION = 1, NAMES, ONCE, FILE_NUMBER };

void source_free(source *source) {
    for (int i = 0; i < source->files.count; i++) free(source->files.items[i]);
    free(source->files.items);
    free(source->origins.items);
    text_free(&source->code);
    *source = (struct source){0};
}

static void add_text(source *source, const char *text, size_t length, origin origin) {
    text_add_bytes(&source->code, text, length);
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\n') LIST_ADD(source->origins, origin);
}

void source_add_line(source *source, const char *line) {
    add_text(source, line, strlen(line), (origin){-1, 0});
    add_text(source, "\n", 1, (origin){-1, 0});
}

char *source_locate(const source *source, const char *log) {
    text located = {0};
    for (const char *found; (found = strstr(log, SOURCE_NAME "("));) {
        char *end;
        const long line = strtol(found + strlen(SOURCE_NAME "("), &end, 10);
        const bool known = *end == ')' && line >= 1 && line <= source->origins.count &&
                           source->origins.items[line - 1].file >= 0;
        text_add_bytes(&located, log, (size_t)((known ? found : end) - log));
        if (known) {
            const origin origin = source->origins.items[line - 1];
            text_add(&located, "%s:%d", source->files.items[origin.file], origin.line);
        }
        log = end + known;
    }
    text_add(&located, "%s", log);
    return text_take(&located);
}

/* ---- Translating ---- */

static void add_quoted(luaL_Buffer *chunk, const char *start, const char *end) {
    luaL_addstring(chunk, ", \"");
    for (; start < end; start++) {
        if (*start == '"' || *start == '\\') luaL_addchar(chunk, '\\');
        luaL_addchar(chunk, *start);
    }
    luaL_addchar(chunk, '"');
}

/* Just past the parenthesis that closes the one at `open`, or NULL. */
static const char *skip_expression(const char *open, const char *end) {
    int depth = 0;
    char quote = 0;
    for (const char *next = open; next < end; next++) {
        if (quote) {
            if (*next == quote) quote = 0;
            next += *next == '\\';
        } else if (*next == '"' || *next == '\'') {
            quote = *next;
        } else if (*next == '(') {
            depth++;
        } else if (*next == ')' && --depth == 0) {
            return next + 1;
        }
    }
    return NULL;
}

static bool translate_text(luaL_Buffer *chunk, const char *start, const char *end) {
    for (const char *mark; (mark = memmem(start, (size_t)(end - start), "@(", 2));) {
        add_quoted(chunk, start, mark);
        start = skip_expression(mark + 1, end);
        if (!start) return false;
        luaL_addstring(chunk, ", ");
        luaL_addlstring(chunk, mark + 1, (size_t)(start - mark - 1));
    }
    add_quoted(chunk, start, end);
    return true;
}

/* What follows "#word" on a line, or NULL if the line is something else. */
static const char *after_directive(const char *line, const char *word) {
    line += strspn(line, " \t");
    if (*line++ != '#') return NULL;
    line += strspn(line, " \t");
    if (strncmp(line, word, strlen(word)) != 0) return NULL;
    return line + strlen(word) + strspn(line + strlen(word), " \t");
}

static bool says_once(const char *line) {
    const char *pragma = after_directive(line, "pragma");
    return pragma && strncmp(pragma, "once", 4) == 0;
}

/* Pushes the chunk's text, and returns whether the file may be included only once. */
static bool translate(lua_State *lua, const char *path, const char *text) {
    luaL_Buffer chunk;
    bool once = false;
    luaL_buffinit(lua, &chunk);
    luaL_addstring(&chunk, "local _emit, _include = ... ");
    for (int line = 1; *text; line++) {
        const char *end = strchrnul(text, '\n'), *first = text + strspn(text, " \t");
        if (strncmp(first, "//%", 3) == 0) {
            luaL_addlstring(&chunk, first + 3, (size_t)(end - first - 3));
        } else if (says_once(text)) {
            once = true;
        } else {
            lua_pushfstring(lua, "; %s(%d", after_directive(text, "include") ? "_include" : "_emit",
                            line);
            luaL_addvalue(&chunk);
            if (!translate_text(&chunk, text, end)) {
                lua_pushfstring(lua, "%s:%d: @( is not closed on its line", path, line);
                lua_error(lua);
            }
            luaL_addstring(&chunk, ");");
        }
        luaL_addchar(&chunk, '\n');
        text = end + (*end != '\0');
    }
    luaL_pushresult(&chunk);
    return once;
}

/* ---- Running ---- */

static expansion *expansion_of(lua_State *lua) {
    return lua_touserdata(lua, lua_upvalueindex(EXPANSION));
}

static origin origin_of(lua_State *lua) {
    return (origin){(int)lua_tointeger(lua, lua_upvalueindex(FILE_NUMBER)),
                    (int)lua_tointeger(lua, 1)};
}

/* Pushes the line that the call's pieces make. */
static const char *join_pieces(lua_State *lua, size_t *length) {
    const int last = lua_gettop(lua);
    luaL_checkstack(lua, last + 2, "too many expressions on one line");
    for (int i = 2; i <= last; i++)
        if (!interpreter_push_text(lua, i, NULL))
            luaL_error(lua, "@(...) gave %s, which has no text",
                       lua_type(lua, i) == LUA_TNUMBER ? "a number that is not finite"
                                                       : luaL_typename(lua, i));
    lua_pushliteral(lua, "\n");
    lua_concat(lua, last);
    return lua_tolstring(lua, -1, length);
}

static void add_line(lua_State *lua, const char *line, size_t length) {
    source *source = expansion_of(lua)->source;
    if (source->code.length + length > MAX_SOURCE_BYTES)
        luaL_error(lua, "the generated source is larger than %d MB", MAX_SOURCE_BYTES >> 20);
    add_text(source, line, length, origin_of(lua));
}

static int emit(lua_State *lua) {
    size_t length;
    const char *line = join_pieces(lua, &length);
    add_line(lua, line, length);
    return 0;
}

/* Takes over `path`. */
static int file_number(source *source, char *path) {
    for (int i = 0; i < source->files.count; i++) {
        if (strcmp(source->files.items[i], path) != 0) continue;
        free(path);
        return i;
    }
    LIST_ADD(source->files, path);
    return source->files.count - 1;
}

/* The file's number, or -1 to leave it to the compiler, as for the toolkit's own headers. */
static int find_include(const expansion *expansion, const char *from, const char *name,
                        bool quoted) {
    char *path = quoted ? path_beside(from, name) : NULL;
    for (size_t i = 0; i < json_array_size(expansion->includes) && !(path && file_exists(path));
         i++) {
        free(path);
        path = path_beside(json_string_value(json_array_get(expansion->includes, i)), name);
    }
    if (!path || !file_exists(path)) {
        free(path);
        path = quoted ? file_find(from, name) : NULL;
    }
    return path ? file_number(expansion->source, path) : -1;
}

static void run_file(lua_State *lua, expansion *expansion, int file, int names, int once);

static int include(lua_State *lua) {
    expansion *expansion = expansion_of(lua);
    size_t length;
    const char *line = join_pieces(lua, &length), *start = after_directive(line, "include");
    int file = -1;
    if (start && (*start == '"' || *start == '<'))
        file = find_include(expansion, expansion->source->files.items[origin_of(lua).file],
                            lua_pushlstring(lua, start + 1, strcspn(start + 1, "\">\n")),
                            *start == '"');
    if (file < 0) {
        add_line(lua, line, length);
    } else {
        run_file(lua, expansion, file, lua_upvalueindex(NAMES), lua_upvalueindex(ONCE));
    }
    return 0;
}

static void push_template_text(lua_State *lua, const char *path) {
    lua_getglobal(lua, "native");
    lua_getfield(lua, -1, "read");
    lua_pushstring(lua, path);
    lua_call(lua, 1, 1);
}

static int collect(lua_State *lua, const void *bytes, size_t count, void *code) {
    (void)lua;
    text_add_bytes(code, bytes, count);
    return 0;
}

/* Pushes a new function that runs the file, and returns whether it may be included only once. A
 * template is translated and compiled once, and kept as bytecode under its path. */
static bool push_chunk(lua_State *lua, const char *path) {
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, "templates");
    const int kept = lua_gettop(lua);
    size_t length;
    if (lua_getfield(lua, kept, path) == LUA_TNIL) {
        push_template_text(lua, path);
        const char once = (char)translate(lua, path, lua_tostring(lua, -1));
        const char *chunk = lua_tolstring(lua, -1, &length);
        if (luaL_loadbufferx(lua, chunk, length, lua_pushfstring(lua, "@%s", path), "t") != LUA_OK)
            lua_error(lua);
        text code = {0};
        text_add_bytes(&code, &once, 1);
        lua_dump(lua, collect, &code, false);
        lua_pushlstring(lua, code.data, code.length);
        text_free(&code);
        lua_pushvalue(lua, -1);
        lua_setfield(lua, kept, path);
    }
    const char *entry = lua_tolstring(lua, -1, &length);
    if (luaL_loadbufferx(lua, entry + 1, length - 1, path, "b") != LUA_OK) lua_error(lua);
    return entry[0];
}

static void run_file(lua_State *lua, expansion *expansion, int file, int names, int once) {
    /* Headers that include each other have guards, which would skip a file that is open. */
    for (int i = 0; i < expansion->depth; i++)
        if (expansion->open[i] == file) return;
    if (lua_rawgeti(lua, once, file) != LUA_TNIL) return;
    if (expansion->depth == MAX_INCLUDE_DEPTH)
        luaL_error(lua, "includes are nested more than %d deep", MAX_INCLUDE_DEPTH);
    luaL_checkstack(lua, LUA_MINSTACK, "a template");
    if (push_chunk(lua, expansion->source->files.items[file])) {
        lua_pushboolean(lua, true);
        lua_rawseti(lua, once, file);
    }
    lua_pushvalue(lua, names);
    lua_setupvalue(lua, -2, 1);
    for (int i = 0; i < 2; i++) {
        lua_pushlightuserdata(lua, expansion);
        lua_pushvalue(lua, names);
        lua_pushvalue(lua, once);
        lua_pushinteger(lua, file);
        lua_pushcclosure(lua, i == 0 ? emit : include, FILE_NUMBER);
    }
    expansion->open[expansion->depth++] = file;
    lua_call(lua, 2, 0);
    expansion->depth--;
}

void template_expand(lua_State *lua, const char *path, const json_t *includes, source *source) {
    expansion expansion = {.source = source, .includes = includes};
    const int names = lua_gettop(lua);
    lua_newtable(lua);
    run_file(lua, &expansion, file_number(source, duplicate_text(path)), names, names + 1);
    lua_settop(lua, names);
}
