#include "tuner/program/child.h"

#include "tuner/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* After the time limit, each of SIGINT, SIGTERM and SIGKILL gets this long to work. */
enum { GRACE_S = 20 };

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127, BY_SIGNAL = 128 };

typedef struct child {
    pid_t pid;
    int terminal; /* this process's own, or -1 */
    bool is_running, is_interrupted;
    int status;
} child;

/* Only the terminal's foreground group can read it, and Ctrl-C goes to that group alone. */
static void pass_terminal(int terminal, pid_t from, pid_t to) {
    if (terminal >= 0 && tcgetpgrp(terminal) == from) tcsetpgrp(terminal, to);
}

/* A shell ignores SIGINT in a job that it starts in the background, and Python then would too. */
static void become_command(const child *child, char *const *words, char *const *environment,
                           const sigset_t *mask, int failures) {
    const pid_t parents_group = getpgrp();
    setpgid(0, 0);
    pass_terminal(child->terminal, parents_group, getpid());
    signal(SIGINT, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvpe(words[0], words, environment);
    const int reason = errno;
    _exit(write(failures, &reason, sizeof reason) < 0 ? CANNOT_EXECUTE : NOT_FOUND);
}

/* Returns 0, or why it could not. The pipe closes unwritten if the command starts. */
static int start(child *child, char *const *words, char *const *environment, const sigset_t *mask) {
    int failures[2], reason = 0;
    if (pipe2(failures, O_CLOEXEC) != 0) return errno;
    child->pid = fork();
    if (child->pid == 0) become_command(child, words, environment, mask, failures[1]);
    if (child->pid < 0) reason = errno;
    close(failures[1]);
    if (read(failures[0], &reason, sizeof reason) > 0) waitpid(child->pid, NULL, 0);
    close(failures[0]);
    child->is_running = reason == 0;
    return reason;
}

/* Ctrl-Z has stopped the command. The shell must see this process stop too. */
static void stop_too(const child *child) {
    pass_terminal(child->terminal, child->pid, getpgrp());
    kill(0, SIGTSTP);
    pass_terminal(child->terminal, getpgrp(), child->pid);
    kill(-child->pid, SIGCONT);
}

/* Returns whether any descendant is left. Orphans have become this process's children. */
static bool reap(child *child) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) != 0;) {
        if (pid < 0) return false;
        if (pid != child->pid) continue;
        if (WIFSTOPPED(status) && WSTOPSIG(status) != SIGSTOP) stop_too(child);
        if (WIFSTOPPED(status)) continue;
        child->is_running = false;
        child->status = WIFEXITED(status) ? WEXITSTATUS(status) : BY_SIGNAL + WTERMSIG(status);
        child->is_interrupted |= child->status == BY_SIGNAL + SIGINT;
    }
    return true;
}

static void watch(child *child, const sigset_t *watched, double limit_s, child_end *end) {
    static const int escalation[] = {SIGINT, SIGTERM, SIGKILL};
    double deadline = clock_now() + limit_s;
    int sent = 0;
    while (reap(child) && (child->is_running || child->is_interrupted)) {
        if (!child->is_running && sent == 0) deadline = fmin(deadline, clock_now() + GRACE_S);
        const double wait_s = fmin(fmax(deadline - clock_now(), 0), 3600);
        const struct timespec wait = {(time_t)wait_s, (long)(1e9 * fmod(wait_s, 1))};
        const int number = sigtimedwait(watched, NULL, &wait);
        if (number > 0 && number != SIGCHLD && number != SIGTTOU) {
            kill(-child->pid, number);
            child->is_interrupted |= number == SIGINT;
            end->told_to_stop |= number == SIGTERM || number == SIGHUP;
        }
        if (clock_now() < deadline) continue;
        if (sent == COUNT_OF(escalation)) break;
        if (sent == 0 && child->is_running) end->status = 0;
        child->is_interrupted = true;
        kill(-child->pid, escalation[sent++]);
        deadline = clock_now() + (sent < COUNT_OF(escalation) ? GRACE_S : GRACE_S / 4.0);
    }
    if (end->status != 0) end->status = child->status;
}

bool child_run(char *const *words, char *const *environment, double limit_s, child_end *end,
               error *error) {
    /* SIGTTOU would stop a process that takes the terminal from the background. */
    static const int signals[] = {SIGCHLD, SIGINT,  SIGTERM, SIGHUP,
                                  SIGQUIT, SIGUSR1, SIGUSR2, SIGTTOU};
    sigset_t watched, before;
    sigemptyset(&watched);
    for (int i = 0; i < COUNT_OF(signals); i++) sigaddset(&watched, signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &watched, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    /* With its output in a pipe, a pager may need the terminal, unless the command reads it. */
    const bool takes_terminal = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO);
    child child = {.terminal = takes_terminal ? open("/dev/tty", O_RDWR | O_CLOEXEC) : -1};
    const int reason = start(&child, words, environment, &before);
    *end = (child_end){.status = reason == ENOENT ? NOT_FOUND : CANNOT_EXECUTE};
    if (reason == 0) watch(&child, &watched, limit_s, end);

    pass_terminal(child.terminal, child.pid, getpgrp());
    if (child.terminal >= 0) close(child.terminal);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return reason == 0 ||
           fail(error, TUNE_SYSTEM_ERROR, "cannot run %s: %s", words[0], strerror(reason));
}
