#include "tuner/base/files.h"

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

static FILE *open_to_read(const char *path, error *error) {
    const char *builtin = builtin_contents(path);
    FILE *file = builtin ? fmemopen((void *)builtin, strlen(builtin), "r") : fopen(path, "rbe");
    if (!file) error_set(error, TUNE_BAD_ARGUMENT, "%s: %s", path, strerror(errno));
    return file;
}

static bool check_read(FILE *file, const char *path, size_t total, size_t limit, error *error) {
    if (ferror(file)) return refuse(error, "%s: %s", path, strerror(errno));
    return total <= limit || refuse(error, "%s: larger than %zu MB", path, limit >> 20);
}

/* Closes the file, which is NULL after a failure. */
static bool read_all(FILE *file, const char *path, size_t limit, text *contents, error *error) {
    char block[1 << 16];
    size_t total = 0, got;
    if (!file) return false;
    do {
        got = fread(block, 1, sizeof block, file);
        text_add_bytes(contents, block, got);
        total += got;
    } while (got == sizeof block && total <= limit);
    const bool ok = check_read(file, path, total, limit, error);
    fclose(file);
    return ok;
}

bool file_read(const char *path, size_t limit, text *contents, error *error) {
    return read_all(open_to_read(path, error), path, limit, contents, error);
}

/* A block may end inside a character, whose start is then kept for the next. */
static bool decode_utf16(FILE *from, FILE *to, const char *path, size_t limit, error *error) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) return refuse(error, "%s: cannot decode UTF-16", path);
    char in[1 << 12], out[2 * sizeof in];
    size_t left = 0, total = 0, got;
    bool valid = true;
    while (valid && total <= limit && (got = fread(in + left, 1, sizeof in - left, from)) > 0) {
        char *next = in, *end = out;
        size_t room = sizeof out;
        total += got;
        left += got;
        valid = iconv(converter, &next, &left, &end, &room) != (size_t)-1 || errno == EINVAL;
        memmove(in, next, left);
        fwrite(out, 1, sizeof out - room, to);
    }
    iconv_close(converter);
    if (!check_read(from, path, total, limit, error)) return false;
    if (left > 0) return refuse(error, "%s: not a text file", path);
    return (!ferror(to) && fseek(to, 0, SEEK_SET) == 0) ||
           fail(error, TUNE_SYSTEM_ERROR, "cannot write a temporary file: %s", strerror(errno));
}

/* UTF-16's byte-order mark starts with a byte that UTF-8 never has. */
FILE *file_open_text(const char *path, size_t limit, error *error) {
    FILE *file = open_to_read(path, error);
    if (!file || ungetc(getc(file), file) < 0xfe) return file;
    FILE *decoded = tmpfile();
    if (!decoded) error_set(error, TUNE_SYSTEM_ERROR, "no temporary file: %s", strerror(errno));
    if (decoded && !decode_utf16(file, decoded, path, limit, error)) {
        fclose(decoded);
        decoded = NULL;
    }
    fclose(file);
    return decoded;
}

char *file_read_text(const char *path, size_t limit, error *error) {
    text contents = {0};
    text_extend(&contents, 0);
    bool ok = read_all(file_open_text(path, limit, error), path, limit, &contents, error);
    if (ok && strlen(contents.data) != contents.length)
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
