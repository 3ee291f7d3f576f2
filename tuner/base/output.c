#include "tuner/base/output.h"

#include "db/database.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const output *output, error *error) {
    return fail(error, TUNE_SYSTEM_ERROR, "cannot write %s: %s",
                output->path ? output->path : "the output", strerror(errno));
}

/* A file that has other names would keep its old contents under those. */
static bool is_ordinary(const struct stat *file) {
    return S_ISREG(file->st_mode) && file->st_nlink == 1;
}

bool output_open(output *output, const char *path, error *error) {
    struct stat old;
    const bool exists = path && lstat(path, &old) == 0;
    *output = (struct output){.path = path};
    if (!path || (exists && !is_ordinary(&old))) {
        output->draft = tmpfile();
    } else if (make_parent_folders(path)) {
        output->draft_path = formatted("%s.%ld.part", path, (long)gettid());
        output->draft = fopen(output->draft_path, "wbe");
        /* Some file systems have no permissions to keep. */
        if (output->draft && exists) (void)fchmod(fileno(output->draft), old.st_mode & 0777);
    }
    if (output->draft) return true;
    cannot_write(output, error);
    free(output->draft_path);
    return false;
}

static bool copy_through(const output *output) {
    FILE *to = output->path ? fopen(output->path, "wbe") : stdout;
    char block[1 << 16];
    bool ok = to && fseek(output->draft, 0, SEEK_SET) == 0;
    for (size_t got; ok && (got = fread(block, 1, sizeof block, output->draft)) > 0;)
        ok = fwrite(block, 1, got, to) == got;
    if (to && (output->path ? fclose(to) : fflush(to)) != 0) return false;
    return ok && !ferror(output->draft);
}

bool output_close(output *output, bool ok, error *error) {
    bool written = ok && fflush(output->draft) == 0 && !ferror(output->draft);
    if (written && !output->draft_path) written = copy_through(output);
    if (fclose(output->draft) != 0) written = false;
    if (written && output->draft_path) written = rename(output->draft_path, output->path) == 0;
    if (ok && !written) cannot_write(output, error);
    if (!written && output->draft_path) unlink(output->draft_path);
    free(output->draft_path);
    return written;
}

bool file_write(const char *path, const void *data, size_t bytes, error *error) {
    output output;
    if (!output_open(&output, path, error)) return false;
    fwrite(data, 1, bytes, output.draft);
    return output_close(&output, true, error);
}

void file_remove(const char *path) {
    struct stat file;
    if (lstat(path, &file) == 0 && S_ISREG(file.st_mode)) unlink(path);
}
