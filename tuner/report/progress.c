#include "tuner/report/progress.h"

#include "tuner/report/figures.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 20 };
#define BAR_PERIOD_S 0.1
#define LINE_PERIOD_S 5.0

/* 0 if stderr cannot show a live bar. */
static int terminal_width(void) {
    struct winsize size;
    const char *kind = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (kind && strcmp(kind, "dumb") == 0)) return 0;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

static void describe(const job *job, double elapsed, bool with_bar, text *line) {
    const settings *settings = &job->session->settings;
    int done = 0;
    for (int i = 0; i < OUTCOME_COUNT; i++) done += job->counts[i];
    const double share = fmax(elapsed / job->budget_s,
                              settings->max_trials ? (double)done / settings->max_trials : 0);
    for (int i = 0; with_bar && i < BAR_WIDTH; i++)
        text_add(line, "%s%c%s", i == 0 ? "[" : "", i < share * BAR_WIDTH ? '#' : '.',
                 i == BAR_WIDTH - 1 ? "] " : "");
    text_add(line, "%.1f s, %d tried", elapsed, done);
    if (job->best) text_add(line, ", best %s us", figure_time(job->best->time_us).text);
    if (job->best && get_real(job->prepared, "vendor_us") > 0)
        text_add(line, " (%.2fx)", get_real(job->prepared, "vendor_us") / job->best->time_us);
    if (!job->searching && job->open.count == 0 && !settings->dry_run)
        text_add(line, ", final round");
    text_add(line, "  %s", *job->request->name ? job->request->name : job->key.text);
}

void progress_show(progress *progress, const job *job) {
    const double now = clock_now();
    if (now - progress->shown_at < BAR_PERIOD_S) return;
    const int width = terminal_width();
    if (!width && now - fmax(progress->shown_at, job->started) < LINE_PERIOD_S) return;
    auto_text line = {0};
    describe(job, now - job->started, width > 0, &line);
    if (width) {
        fprintf(stderr, "\r%.*s\033[K", width - 1, line.data);
    } else {
        fprintf(stderr, "%s\n", line.data);
    }
    *progress = (struct progress){now, width > 0};
}

void progress_clear(progress *progress) {
    if (progress->on_screen) fputs("\r\033[K", stderr);
    progress->on_screen = false;
}
