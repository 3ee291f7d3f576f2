/* `tune import`: a space for another tuner's T1 file. */
#include "tuner/base/files.h"
#include "tuner/cli/commands.h"

#include <errno.h>

/* A space beside the T1 file names the kernel as that does. Any other has its whole path. */
static char *folder_for(const char *path, const char *out, error *error) {
    auto_free char *theirs = path_beside(path, "."), *ours = path_beside(out ? out : "", "."),
                   *whole = realpath(theirs, NULL);
    if (!whole) error_set(error, TUNE_BAD_ARGUMENT, "%s: %s", theirs, strerror(errno));
    return !whole                               ? NULL
           : out && files_are_one(theirs, ours) ? duplicate_text("")
                                                : formatted("%s/", whole);
}

static json_t *translate_file(const char *path, const char *out, error *error) {
    json_error_t reason;
    auto_free char *text = file_read_text(path, MAX_SOURCE_BYTES, error);
    auto_free char *folder = text ? folder_for(path, out, error) : NULL;
    json_auto_t *contents = folder ? json_loads(text, 0, &reason) : NULL;
    if (folder && !contents)
        error_set(error, TUNE_BAD_ARGUMENT, "%s:%d: this is not JSON: %s", path, reason.line,
                  reason.text);
    lua_State *lua = contents ? interpreter_open(path, error) : NULL;
    json_t *space =
        lua ? interpreter_call(lua, "import_t1",
                               json_pack("{so so sO}", "path", json_text(path), "folder",
                                         json_text(folder), "contents", contents),
                               error)
            : NULL;
    interpreter_close(lua);
    return space;
}

bool run_import(const arguments *arguments, error *error) {
    const char *path = arguments->files.items[0], *out = flag_text(arguments, "out");
    if (out && files_are_one(path, out)) return refuse(error, "--out names the T1 file itself");
    json_auto_t *space = translate_file(path, out, error);
    return space && file_write(out, json_string_value(space), json_string_length(space), error);
}
