#include "runtime/winners/record.h"

#include "runtime/problem.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool record_open(int *file, error *error) {
    const char *path = getenv("TUNE_RECORD");
    *file = -1;
    if (!path || !*path) return true;
    *file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    return *file >= 0 ||
           fail(error, TUNE_SYSTEM_ERROR, "TUNE_RECORD: %s: %s", path, strerror(errno));
}

/* One write, so that the lines of several programs do not mix. */
void record_add(int file, const char *problem, uint64_t count) {
    if (file < 0 || count == 0) return;
    char line[PROBLEM_TEXT_SIZE + NUMBER_SIZE];
    const int length = snprintf(line, sizeof line, "%" PRIu64 "\t%s\n", count, problem);
    while (write(file, line, (size_t)length) < 0 && errno == EINTR) continue;
}
