#include "runtime/winners/record.h"

#include "runtime/base/words.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

bool record_open(record *record, error *error) {
    const char *of_run = getenv("TUNE_RUN");
    *record = (struct record){-1, of_run && *of_run};
    const char *variable = record->of_all ? "TUNE_RUN" : "TUNE_RECORD", *path = getenv(variable);
    if (!path || !*path) return true;
    /* A process may outlive `tune run`, which removes its file. */
    record->file =
        open(path, O_WRONLY | O_APPEND | O_CLOEXEC | (record->of_all ? 0 : O_CREAT), 0666);
    if (record->file < 0 && record->of_all) record->of_all = false;
    return record->file >= 0 || (of_run && *of_run) ||
           fail(error, TUNE_SYSTEM_ERROR, "%s: %s: %s", variable, path, strerror(errno));
}

/* One write, so that the lines of several programs do not mix. */
void record_add(const record *record, const char *line, uint64_t count) {
    if (record->file < 0 || count == 0) return;
    char number[NUMBER_SIZE];
    const struct iovec parts[] = {
        {number, (size_t)snprintf(number, sizeof number, "%" PRIu64 "\t", count)},
        {(char *)line, strlen(line)},
        {"\n", 1}};
    while (writev(record->file, parts, COUNT_OF(parts)) < 0 && errno == EINTR) continue;
}
