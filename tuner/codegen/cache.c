#include "tuner/codegen/cache.h"

#include "tuner/base/files.h"
#include "tuner/base/hash.h"
#include "tuner/base/output.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Entries spread over 256 shelves, so the cache stays under 2 GB and trimming it stays cheap. */
enum { SHELF_BYTES = 8 << 20, ENTRY_NAME_LENGTH = 30 };

char *cache_folder(void) {
    const char *own = getenv("TUNE_CACHE"), *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (own && *own) return duplicate_text(own);
    if (xdg && *xdg) return formatted("%s/tune", xdg);
    return home && *home ? formatted("%s/.cache/tune", home) : NULL;
}

static char *entry_path(const message *request, const char *tool) {
    auto_text encoded = {0};
    digest key = {0};
    message_encode(request, &encoded);
    digest_add_text(&key, TUNE_VERSION);
    digest_add_text(&key, tool);
    digest_add(&key, encoded.data, encoded.length);
    auto_free char *folder = cache_folder();
    return folder ? formatted("%s/cubins/%.2s/%s", folder, key.hex, key.hex + 2) : NULL;
}

/* Removes the entry that has gone unused longest, if the shelf is too full. */
static bool trim_shelf(DIR *shelf) {
    char oldest[ENTRY_NAME_LENGTH + 1] = "";
    time_t oldest_time = 0;
    off_t total = 0;
    rewinddir(shelf);
    for (const struct dirent *entry; (entry = readdir(shelf));) {
        struct stat file;
        if (strlen(entry->d_name) != ENTRY_NAME_LENGTH ||
            fstatat(dirfd(shelf), entry->d_name, &file, 0))
            continue;
        total += file.st_size;
        if (*oldest && file.st_mtime >= oldest_time) continue;
        memcpy(oldest, entry->d_name, sizeof oldest);
        oldest_time = file.st_mtime;
    }
    return total > SHELF_BYTES && unlinkat(dirfd(shelf), oldest, 0) == 0;
}

static void store(const char *path, const message *reply) {
    auto_text encoded = {0};
    error unwritable;
    message_encode(reply, &encoded);
    auto_free char *folder = path_beside(path, ".");
    DIR *shelf =
        file_write(path, encoded.data, encoded.length, &unwritable) ? opendir(folder) : NULL;
    while (shelf && trim_shelf(shelf)) continue;
    if (shelf) closedir(shelf);
}

message cache_answer(const message *request, const char *tool, message (*run)(const message *)) {
    auto_free char *path = entry_path(request, tool);
    const int entry = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    message reply;
    if (entry >= 0 && message_receive(entry, &reply)) {
        futimens(entry, NULL);
    } else {
        reply = run(request);
        if (path && !json_object_get(reply.body, "log")) store(path, &reply);
    }
    if (entry >= 0) close(entry);
    return reply;
}
