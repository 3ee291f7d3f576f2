#include "tuner/measure/sharing.h"

#include "tuner/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WATCH_NS = 5000000, LONGEST_HARMLESS_GAP_NS = 100000 };

/* On NFS an exclusive lock needs a file that is open for writing. Release 0.1 made the file
 * read-only, which only its owner can mend, and which does for a local disk. Linux may refuse
 * O_CREAT on another user's file in /tmp, even one that exists. */
static int open_for_everyone(const char *path) {
    const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    const mode_t mask = umask(0);
    const int made = open(path, flags | O_RDWR | O_CREAT | O_EXCL, 0666);
    umask(mask);
    if (made >= 0 || errno != EEXIST) return made;
    const int readable = open(path, flags | O_RDONLY);
    struct stat file;
    if (readable < 0) return readable;
    if (fstat(readable, &file) == 0 && file.st_nlink == 1 && file.st_size == 0)
        (void)fchmod(readable, 0666);
    const int writable = open(path, flags | O_RDWR);
    if (writable >= 0) close(readable);
    return writable >= 0 ? writable : readable;
}

bool sharing_open(sharing *sharing, const device *device, error *error) {
    const char *folder = getenv("TUNE_LOCKS");
    CUdevice handle;
    CUuuid uuid;
    if (!CU(error, cuDeviceGet, &handle, device->ordinal) ||
        !CU(error, cuDeviceGetUuid, &uuid, handle))
        return false;
    auto_free char *name = in_hex(uuid.bytes, sizeof uuid.bytes);
    auto_free char *path = formatted("%s/tune-gpu-%s", folder && *folder ? folder : "/tmp", name);
    *sharing = (struct sharing){.lock = open_for_everyone(path)};
    return sharing->lock >= 0 ||
           fail(error, TUNE_SYSTEM_ERROR,
                "%s: %s; set TUNE_LOCKS to a folder that this host's tuners share", path,
                strerror(errno));
}

bool sharing_take_turn(const sharing *sharing, error *error) {
    while (flock(sharing->lock, LOCK_EX) != 0)
        if (errno != EINTR)
            return fail(error, TUNE_SYSTEM_ERROR, "cannot lock the GPU: %s", strerror(errno));
    return true;
}

void sharing_end_turn(const sharing *sharing) { flock(sharing->lock, LOCK_UN); }

bool sharing_watch(sharing *sharing, device *device, double seconds, error *error) {
    uint64_t gap_ns;
    if (!device->effort.is_thorough || clock_now() - sharing->watched_at < seconds) return true;
    if (!device_longest_gap(device, WATCH_NS, &gap_ns, error)) return false;
    sharing->watched_at = clock_now();
    sharing->disturbed = gap_ns > LONGEST_HARMLESS_GAP_NS;
    return true;
}
