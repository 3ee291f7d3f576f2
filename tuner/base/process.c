#include "tuner/base/process.h"

#include "tuner/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int wait_for(pid_t pid) {
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
    return status;
}

/* exec, not fork alone: a child cannot use CUDA once its parent has. Its own process group keeps
 * Ctrl-C for the command to act on, and a kernel's printf must not reach the results on stdout. */
static int spawn_helper(pid_t *pid, const char *path, char *const *arguments,
                        char *const *environment, int socket) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int result = posix_spawn_file_actions_init(&actions);
    if (result) return result;
    result = posix_spawnattr_init(&attributes);
    if (!result) {
        result = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
        if (!result) result = posix_spawn_file_actions_adddup2(&actions, socket, HELPER_SOCKET);
        if (!result)
            result = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
        if (!result) result = posix_spawn(pid, path, &actions, &attributes, arguments, environment);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

bool helper_start_program(helper *helper, const char *path, char *const *arguments,
                          char *const *environment, error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, TUNE_SYSTEM_ERROR, "%s", strerror(errno));
    const int result = spawn_helper(&helper->pid, path, arguments, environment, ends[1]);
    close(ends[1]);
    helper->socket = ends[0];
    if (result == 0) return true;
    close(ends[0]);
    helper->pid = 0;
    return fail(error, TUNE_SYSTEM_ERROR, "%s", strerror(result));
}

bool helper_start(helper *helper, const char *role, error *error) {
    char *const arguments[] = {"tune", HELPER_FLAG, (char *)role, NULL};
    return helper_start_program(helper, "/proc/self/exe", arguments, environ, error) ||
           fail_in(error, "cannot start the %s: ", role);
}

int helper_wait(helper *helper) {
    close(helper->socket);
    const int status = wait_for(helper->pid);
    helper->pid = 0;
    return status;
}

void helper_kill(const helper *helper) {
    if (helper->pid) kill(-helper->pid, SIGKILL);
}

void helper_stop(helper *helper) {
    helper_kill(helper);
    if (helper->pid) helper_wait(helper);
}

/* If the command ended before this call, the helper's socket is closed, which ends it too. */
void helper_follow_parent(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "tune");
    signal(SIGTTOU, SIG_IGN);
}

bool program_run(char *const *arguments, const char *output_path, error *error) {
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    int result = posix_spawn_file_actions_init(&actions);
    if (!result) {
        result = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output_path,
                                                  O_WRONLY | O_CREAT | O_TRUNC, 0666);
        if (!result) result = posix_spawn(&pid, arguments[0], &actions, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    if (result)
        return fail(error, TUNE_SYSTEM_ERROR, "cannot run %s: %s", arguments[0], strerror(result));
    return wait_for(pid) == 0 || fail(error, TUNE_SYSTEM_ERROR, "%s failed", arguments[0]);
}

static bool is_changed(const char *entry, const char *const *changes) {
    for (; *changes; changes += 2)
        if (strncmp(entry, *changes, strlen(*changes)) == 0 && entry[strlen(*changes)] == '=')
            return true;
    return false;
}

char **environment_with(const char *const *changes) {
    size_t count = 1, bytes = 0;
    for (char **each = environ; *each; each++) count++;
    for (const char *const *each = changes; *each; each += 2, count++)
        bytes += strlen(each[0]) + strlen(each[1]) + sizeof "=";
    char **list = allocate(count * sizeof *list + bytes, 1), **next = list;
    char *text = (char *)(list + count);
    for (char **each = environ; *each; each++)
        if (!is_changed(*each, changes)) *next++ = *each;
    for (; *changes; changes += 2) {
        if (*changes[1]) *next++ = text;
        text += sprintf(text, "%s=%s", changes[0], changes[1]) + 1;
    }
    return list;
}

int processor_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

double clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void clock_sleep(double seconds) {
    const time_t whole = (time_t)seconds;
    struct timespec left = {whole, (long)(1e9 * (seconds - (double)whole))};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}
