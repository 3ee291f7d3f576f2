#include "tuner/base/toolkit.h"

#include "tuner/base/files.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

static char *if_present(char *path, int mode) {
    if (access(path, mode) == 0) return path;
    free(path);
    return NULL;
}

char *toolkit_file(const char *relative_path) {
    const char *const roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    char *path = NULL;
    for (int i = 0; i < COUNT_OF(roots) && !path; i++)
        if (roots[i] && *roots[i])
            path = if_present(formatted("%s/%s", roots[i], relative_path), R_OK);
    return path;
}

static char *in_toolkit(const char *folder, const char *name) {
    char *relative = formatted("%s/%s", folder, name), *path = toolkit_file(relative);
    free(relative);
    return path;
}

bool toolkit_load(const toolkit_library *library, void *api, error *error) {
    void *handle = NULL;
    for (int i = 0; library->files[i] && !handle; i++) {
        handle = dlopen(library->files[i], RTLD_LAZY);
        char *path = handle ? NULL : in_toolkit("lib64", library->files[i]);
        if (path) handle = dlopen(path, RTLD_LAZY);
        free(path);
    }
    if (!handle)
        return fail(error, TUNE_NO_DRIVER,
                    "%s (%s) was not found: install the CUDA toolkit, "
                    "version 12 or 13, or set CUDA_HOME to its folder",
                    library->label, library->files[0]);
    return symbols_bind(handle, library->label, library->symbols, library->symbol_count, api,
                        error);
}

char *toolkit_program(const char *name) {
    char *found = NULL;
    for (const char *list = getenv("PATH"); list && *list && !found; list += *list == ':') {
        const size_t length = strcspn(list, ":");
        found = if_present(formatted("%.*s/%s", (int)length, list, name), X_OK);
        list += length;
    }
    if (!found) found = in_toolkit("bin", name);
    char *self = found ? NULL : realpath("/proc/self/exe", NULL);
    if (self) found = if_present(path_beside(self, name), X_OK);
    free(self);
    return found;
}
