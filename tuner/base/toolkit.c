#include "tuner/base/toolkit.h"

#include "tuner/base/files.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#define ROOTS                                                                                      \
    { getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda" }

static char *if_present(char *path, int mode) {
    if (access(path, mode) == 0) return path;
    free(path);
    return NULL;
}

char *toolkit_file(const char *relative_path) {
    const char *const roots[] = ROOTS;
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

/* A toolkit from conda or from a wheel has lib where NVIDIA's installer makes lib64. */
static char *library_under(const char *root, const char *name) {
    if (!root || !*root) return NULL;
    char *path = if_present(formatted("%s/lib64/%s", root, name), R_OK);
    return path ? path : if_present(formatted("%s/lib/%s", root, name), R_OK);
}

/* The loader's own search decides which copy of a version is used. */
static void *open_under(const char *root, const char *name) {
    auto_free char *path = library_under(root, name);
    void *handle = path ? dlopen(name, RTLD_LAZY) : NULL;
    if (path && !handle) handle = dlopen(path, RTLD_LAZY);
    return handle;
}

bool toolkit_load(const toolkit_library *library, void *api, error *error) {
    const char *const roots[] = ROOTS;
    void *handle = NULL;
    for (int root = 0; root <= COUNT_OF(roots); root++)
        for (const char *const *name = library->files; *name && !handle; name++)
            handle =
                root < COUNT_OF(roots) ? open_under(roots[root], *name) : dlopen(*name, RTLD_LAZY);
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
    auto_free char *self = found ? NULL : realpath("/proc/self/exe", NULL);
    if (self) found = if_present(path_beside(self, name), X_OK);
    return found;
}
