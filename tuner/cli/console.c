#include "tuner/cli/console.h"

#include "tuner/measure/outcome.h"
#include "tuner/report/overview.h"
#include "tuner/report/summary.h"

#include <stdio.h>
#include <string.h>

bool console_open(const arguments *arguments, console *console, error *error) {
    static const char *const formats[] = {"table", "markdown", "csv", "json", NULL};
    const char *least = flag_text(arguments, "fail-below");
    int format = TABLE_PLAIN;
    *console = (struct console){.table_only = arguments->command == COMMAND_COMPARE,
                                .dry_run = flag_text(arguments, "dry-run"),
                                .ladders = flag_text(arguments, "by"),
                                .results = json_array()};
    if (!flag_choice(arguments, "format", formats, &format, error)) return false;
    console->json = flag_text(arguments, "json") || format > TABLE_CSV;
    console->format = console->json ? TABLE_PLAIN : (table_format)format;
    return !least || (parse_real(least, &console->least_speedup) && console->least_speedup > 0) ||
           refuse(error, "--fail-below must be a ratio such as 0.95, not \"%s\"", least);
}

static void show(console *console, json_t *result, const char *words) {
    const double speedup = get_real(result, "speedup");
    const bool missing = strcmp(get_text(result, "status"), "no_result") == 0;
    const bool slow =
        !missing && console->least_speedup > 0 && !(speedup >= console->least_speedup);
    progress_clear(&console->progress);
    if (words && !console->json && !console->table_only)
        printf("%s%s", json_array_size(console->results) > 0 ? "\n" : "", words);
    fflush(stdout);
    if (console->json) json_print(json_incref(result));
    if (missing) fprintf(stderr, "tune: %s\n", get_text(result, "message"));
    if (slow)
        fprintf(stderr, "tune: %s has a speed-up of %s, and --fail-below asks for %g\n",
                get_text(result, "key"), figure_ratio(speedup).text, console->least_speedup);
    if (get_flag(result, "disturbed"))
        fprintf(stderr, "tune: %s was " DISTURBED_DETAIL "\n", get_text(result, "key"));
    console->failures += missing || slow;
    json_array_append_new(console->results, result);
}

static void show_repeats(console *console, bool last) {
    for (json_t *copy; (copy = repeats_next(&console->repeats, last));) {
        const char *name = get_text(copy, *get_text(copy, "name") ? "name" : "key");
        auto_free char *words = formatted("%s: the same as %s\n", name, get_text(copy, "same_as"));
        show(console, copy, words);
    }
}

void console_add(console *console, json_t *result, const char *words) {
    if (console->ledger && !json_object_get(result, "message") && !session_interruption())
        ledger_note(console->ledger, result, &console->failure);
    repeats_hear(&console->repeats, result);
    show(console, result, words);
    show_repeats(console, false);
}

static void show_progress(void *console, const job *job) {
    progress_show(&((struct console *)console)->progress, job);
}

static void show_result(void *console, const result *result) {
    auto_text words = {0};
    summary_write(result, &words);
    console_add(console, summary_json(result), words.data);
}

audience console_audience(console *console) {
    return (audience){show_progress, show_result, console};
}

bool console_close(console *console, bool ok, error *error) {
    show_repeats(console, true);
    repeats_free(&console->repeats);
    const size_t count = json_array_size(console->results);
    progress_clear(&console->progress);
    if (!console->json && (console->table_only ? count > 0 : count > 1 && !console->dry_run)) {
        if (!console->table_only) putchar('\n');
        (console->ladders ? overview_print_ladders : overview_print)(console->results,
                                                                     console->format);
    }
    json_decref(console->results);
    if (ok && console->failure.status != TUNE_OK) *error = console->failure;
    return ok && console->failure.status == TUNE_OK &&
           (console->failures == 0 || fail(error, TUNE_MISS, "%s", ""));
}
