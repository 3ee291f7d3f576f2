/* Expands templates: CUDA with @(lua expression) and lines that start with //% for Lua statements.
 * An #include that names a file of ours or the user's is expanded in place. */
#pragma once

#include "tuner/space/interpreter.h"

/* What the compiler calls the generated source. */
#define SOURCE_NAME "kernel.cu"

typedef struct origin {
    int file, line; /* file is -1 for a line that no template wrote */
} origin;

/* Start from zero. */
typedef struct source {
    text code;
    LIST(origin) origins; /* of each line */
    LIST(char *) files;
} source;

void source_free(source *source);

/* Adds a line that comes from no template. */
void source_add_line(source *source, const char *line);

/* Rewrites each "kernel.cu(12)" in a compiler's log as the template's own file and line. The
 * caller frees the result. */
char *source_locate(const source *source, const char *log);

/* For interpreter tasks: appends the template at `path`, which sees the names in the table on top
 * of the stack. `includes` is an array of folders. Errors name the template's file and line. */
void template_expand(lua_State *lua, const char *path, const json_t *includes, source *source);
