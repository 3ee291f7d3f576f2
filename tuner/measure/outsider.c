#include "tuner/measure/outsider.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static bool lost(error *error) { return refuse(error, "the reference's program did not answer"); }

static bool send_all(int peer, const char *data, size_t bytes, error *error) {
    while (bytes > 0) {
        const ssize_t sent = send(peer, data, bytes, MSG_NOSIGNAL);
        if (sent < 0) return lost(error);
        data += sent;
        bytes -= (size_t)sent;
    }
    return true;
}

static bool ask(int peer, device *device, const operands *operands, error *error) {
    auto_free char *line = formatted("%s\n", problem_text(&operands->problem, PROBLEM_FULL).text);
    bool ok = send_all(peer, line, strlen(line), error);
    for (int i = 0; ok && i < operands->count; i++) {
        if (operands->specs[i].role == TUNE_OUTPUT) continue;
        const size_t bytes = buffer_bytes(&operands->specs[i]);
        auto_free char *data = allocate(bytes, 1);
        ok = device_read(device, operands->addresses[i], data, bytes, error) &&
             send_all(peer, data, bytes, error);
    }
    return ok;
}

static bool hear(FILE *answer, device *device, const operands *operands, error *error) {
    auto_free char *line = NULL;
    if (getline(&line, &(size_t){0}, answer) < 1) return lost(error);
    bool ok = *line == '\n' ||
              refuse(error, "the reference failed: %.*s", (int)strcspn(line, "\n"), line);
    for (int i = 0; ok && i < operands->count; i++) {
        if (operands->specs[i].role == TUNE_INPUT) continue;
        const size_t bytes = buffer_bytes(&operands->specs[i]);
        auto_free char *data = allocate(bytes, 1);
        ok = (fread(data, 1, bytes, answer) == bytes || lost(error)) &&
             CU(error, cuMemcpyHtoDAsync, operands->addresses[i], data, bytes, device->stream) &&
             device_sync(device, error);
    }
    return ok;
}

bool outsider_run(const char *socket_path, device *device, const operands *operands, error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!copy_text(address.sun_path, sizeof address.sun_path, socket_path))
        return refuse(error, "the reference's socket has a path of over %zu characters",
                      sizeof address.sun_path - 1);
    const int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    FILE *answer = peer >= 0 && connect(peer, (struct sockaddr *)&address, sizeof address) == 0
                       ? fdopen(peer, "r")
                       : NULL;
    if (!answer) {
        error_set(error, TUNE_BAD_ARGUMENT, "the reference's socket %s: %s", socket_path,
                  strerror(errno));
        if (peer >= 0) close(peer);
        return false;
    }
    const bool ok = ask(peer, device, operands, error) && hear(answer, device, operands, error);
    fclose(answer);
    return ok;
}
