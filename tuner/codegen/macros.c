#include "tuner/codegen/macros.h"

#include "tuner/base/files.h"
#include "tuner/base/warning.h"

#include <ctype.h>

static bool is_in_name(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

static bool has_name(const char *text, const char *name) {
    for (const char *found = text; (found = strstr(found, name)); found++)
        if ((found == text || !is_in_name(found[-1])) && !is_in_name(found[strlen(name)]))
            return true;
    return false;
}

void macros_warn_of_guard(const source *source) {
    int number = 0;
    FOR_PIECES(line, source->code.data, "\n") {
        const char *start = line + strspn(line, " \t");
        if (number == source->origins.count) return;
        const origin origin = source->origins.items[number++];
        if (origin.file < 0 || *start != '#' || !strstr(start, "if") ||
            !has_name(start, "kernel_tuner"))
            continue;
        warn("%s:%d: this tests for the macro kernel_tuner, which `defines = true` does not "
             "define; write defines = \"kernel_tuner\"",
             source->files.items[origin.file], origin.line);
        return;
    }
}

/* Ours are the lines at the start that no template wrote. */
static char *macro_in(const source *source, const char *text) {
    const char *line = source->code.data;
    for (int i = 0; i < source->origins.count && source->origins.items[i].file < 0;
         i++, line = strchr(line, '\n') + 1) {
        if (strncmp(line, "#define ", strlen("#define ")) != 0) continue;
        const char *start = line + strlen("#define ");
        char *name = formatted("%.*s", (int)strcspn(start, " \n"), start);
        if (has_name(text, name)) return name;
        free(name);
    }
    return NULL;
}

char *macros_blame(const source *source, const char *error_line) {
    const char *end = *error_line == '/' ? strstr(error_line, "): ") : NULL;
    const char *number = end ? memrchr(error_line, '(', (size_t)(end - error_line)) : NULL;
    if (!number) return NULL;
    error unreadable;
    auto_free char *path = formatted("%.*s", (int)(number - error_line), error_line);
    auto_free char *header = file_read_text(path, MAX_SOURCE_BYTES, &unreadable);
    char *rest = header, *line = NULL;
    for (long i = strtol(number + 1, NULL, 10); i > 0 && rest; i--) line = strsep(&rest, "\n");
    return line ? macro_in(source, line) : NULL;
}
