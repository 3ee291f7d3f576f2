#include "tuner/base/files.h"

#include "db/database.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BUILTIN "builtin:"

/* Pairs of path and contents, ending with NULL; made by scripts/embed.sh. */
extern const char *const embedded_files[];

static bool is_builtin(const char *path) { return strncmp(path, BUILTIN, strlen(BUILTIN)) == 0; }

const char *file_built_in(const char *path) {
    for (int i = 0; embedded_files[i]; i += 2)
        if (strcmp(embedded_files[i], path) == 0) return embedded_files[i + 1];
    return NULL;
}

static const char *builtin_contents(const char *path) {
    return is_builtin(path) ? file_built_in(path + strlen(BUILTIN)) : NULL;
}

bool file_exists(const char *path) {
    struct stat file;
    return builtin_contents(path) || (stat(path, &file) == 0 && S_ISREG(file.st_mode));
}

bool files_are_one(const char *first, const char *second) {
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool file_read(const char *path, size_t limit, text *contents, error *error) {
    const char *builtin = builtin_contents(path);
    if (builtin) {
        text_add_bytes(contents, builtin, strlen(builtin));
        return true;
    }
    FILE *file = fopen(path, "rbe");
    if (!file) return refuse(error, "%s: %s", path, strerror(errno));
    char block[1 << 16];
    size_t total = 0, got;
    do {
        got = fread(block, 1, sizeof block, file);
        text_add_bytes(contents, block, got);
        total += got;
    } while (got == sizeof block && total <= limit);
    const bool ok = !ferror(file) || refuse(error, "%s: %s", path, strerror(errno));
    fclose(file);
    return ok && (total <= limit || refuse(error, "%s: larger than %zu MB", path, limit >> 20));
}

static bool decode_utf16(text *contents) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) return false;
    text decoded = {0};
    size_t left = contents->length, room = 2 * left;
    char *from = contents->data, *to = text_extend(&decoded, room);
    const bool ok = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    decoded.data[decoded.length -= room] = '\0';
    text_free(contents);
    *contents = decoded;
    return ok;
}

char *file_read_text(const char *path, size_t limit, error *error) {
    text contents = {0};
    text_extend(&contents, 0);
    bool ok = file_read(path, limit, &contents, error);
    const bool wide =
        !strncmp(contents.data, "\xff\xfe", 2) || !strncmp(contents.data, "\xfe\xff", 2);
    if (ok && ((wide && !decode_utf16(&contents)) || strlen(contents.data) != contents.length))
        ok = refuse(error, "%s: not a text file", path);
    if (!ok) {
        text_free(&contents);
        return NULL;
    }
    char *to = contents.data;
    for (const char *from = to + (strncmp(to, "\xef\xbb\xbf", 3) ? 0 : 3); *from; from++) {
        if (*from != '\r') {
            *to++ = *from;
        } else if (from[1] != '\n') {
            *to++ = '\n';
        }
    }
    *to = '\0';
    return contents.data;
}

bool file_write(const char *path, const void *data, size_t bytes, error *error) {
    auto_free char *draft = formatted("%s.%ld.part", path, (long)gettid());
    FILE *file = make_parent_folders(path) ? fopen(draft, "wbe") : NULL;
    bool ok = file && fwrite(data, 1, bytes, file) == bytes;
    if (file && fclose(file) != 0) ok = false;
    if (!ok || rename(draft, path) != 0) {
        ok = fail(error, TUNE_SYSTEM_ERROR, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    return ok;
}

/* The length of the part of `path` before its last name, among the first `length` characters. */
static size_t folder_length(const char *path, size_t length) {
    const size_t root = is_builtin(path) ? strlen(BUILTIN) : 0;
    while (length > root && path[length - 1] != '/') length--;
    return length;
}

char *path_beside(const char *neighbour, const char *name) {
    if (name[0] == '/') return duplicate_text(name);
    size_t length = folder_length(neighbour, strlen(neighbour));
    char *literal = formatted("%.*s%s", (int)length, neighbour, name);
    for (; strncmp(name, "../", 3) == 0 && length > 1 && neighbour[length - 1] == '/' &&
           neighbour[length - 2] != '.';
         name += 3)
        length = folder_length(neighbour, length - 1);
    char *folded = formatted("%.*s%s", (int)length, neighbour, name);

    /* The folded path reads better, but through a symbolic link it would be another file. */
    const bool differ = access(literal, F_OK) == 0 && !files_are_one(literal, folded);
    free(differ ? folded : literal);
    return differ ? literal : folded;
}

char *file_find(const char *neighbour, const char *name) {
    static const char *const folders[] = {BUILTIN, BUILTIN "spaces/", BUILTIN "templates/"};
    char *path = path_beside(neighbour, name);
    while (strncmp(name, "../", 3) == 0) name += 3;
    for (int i = 0; !file_exists(path); i++) {
        free(path);
        if (i == COUNT_OF(folders)) return NULL;
        path = formatted("%s%s", folders[i], name);
    }
    return path;
}
