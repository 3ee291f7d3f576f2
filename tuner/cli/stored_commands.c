/* `tune best`, `tune list` and `tune report`, which show the stored winners. */
#include "runtime/winners/lookup.h"
#include "tuner/cli/commands.h"
#include "tuner/report/page.h"
#include "tuner/report/summary.h"
#include "tuner/space/config.h"

#include <stdio.h>
#include <unistd.h>

/* ---- best ---- */

const char *const match_names[] = {"", "exact", "range", "sibling", "nearest"};

static void show_best(const arguments *arguments, const request *request, const tune_info *info,
                      const winner_row *winner) {
    const problem_words wanted = problem_text(&request->problem, PROBLEM_KEY);
    if (flag_text(arguments, "json")) {
        json_t *object = summary_of_winner(winner);
        put_text(object, "match", match_names[info->match]);
        put_flag(object, "launchable", info->launchable);
        json_object_set_new(object, "requested", summary_of_request(request));
        json_print(object);
        return;
    }
    if (*request->name || strcmp(wanted.text, winner->key) != 0)
        printf("For %s%s%s:\n", request->name, *request->name ? ", " : "", wanted.text);
    printf("%s on %s\n  match   %s%s\n  winner  %s\n  time    %s us%s\n", winner->key,
           winner->gpu.name, match_names[info->match],
           info->launchable ? "" : ": advice only, not verified for your problem and GPU",
           winner->config, figure_time(winner->time_us).text,
           winner->verified ? "" : ", UNVERIFIED");
    if (winner->disturbed) printf("  DOUBT   " DISTURBED_DETAIL "\n");
    if (*winner->vendor)
        printf("  vendor  %s %s us; speed-up %s\n", winner->vendor,
               figure_time(winner->vendor_us).text,
               figure_ratio(winner->vendor_us / winner->time_us).text);
}

bool run_best(const arguments *arguments, target *target, error *error) {
    database *db = &target->db;
    gpu_model gpu;
    auto_advisor advisor = {.db = db};
    int misses = 0;
    if (!target_model(arguments, target, &gpu, error)) return false;
    for (int i = 0; i < target->requests.count; i++) {
        match match;
        if (advisor_lookup(&advisor, &gpu, &target->requests.items[i].problem, &match, error)) {
            auto_cursor found = winners_select(db, (winner_filter){.id = match.winner}, error);
            for (winner_row winner; winners_next(&found, &winner);)
                show_best(arguments, &target->requests.items[i], &match.info, &winner);
            if (!found.ok) return false;
        } else if (error->status == TUNE_MISS) {
            fprintf(stderr, "tune: %s\n", error->message);
            misses++;
        } else {
            return false;
        }
    }
    return misses == 0 || fail(error, TUNE_MISS, "%s", "");
}

/* ---- list ---- */

static void list_winner(const winner_row *winner, table *table) {
    json_auto_t *config = config_to_json(winner->config);
    table_add(table, winner->gpu.name, winner->key, get_text(config, "family"),
              figure_time(winner->time_us).text,
              winner->verified ? figure_ratio(winner->vendor_us / winner->time_us).text
                               : "unverified");
}

bool run_list(const arguments *arguments, target *target, error *error) {
    const bool json = flag_text(arguments, "json");
    auto_table table = {.alignment = "lllrr"};
    table_add(&table, "gpu", "problem", "family", "time us", "speed-up");
    const int heading_cells = table.cells.count;
    auto_cursor winners = winners_select(&target->db, (winner_filter){0}, error);
    for (winner_row winner; winners_next(&winners, &winner);) {
        if (!winner_is_named(arguments, &winner)) continue;
        if (json) json_print(summary_of_winner(&winner));
        if (!json) list_winner(&winner, &table);
    }
    if (table.cells.count > heading_cells) {
        table_print(&table);
    } else if (winners.ok && !json) {
        fprintf(stderr, "%s has no such winners\n", target->db.path);
    }
    return winners.ok;
}

/* ---- report ---- */

static bool is_reported(const void *arguments, const char *gpu_name) {
    return gpu_is_named(arguments, gpu_name);
}

bool run_report(const arguments *arguments, target *target, error *error) {
    output out;
    if (!flag_text(arguments, "out") && isatty(STDOUT_FILENO))
        return refuse(error, "name the page with --out FILE.html");
    if (!target_open_output(arguments, target, &out, error)) return false;
    return output_close(&out, page_write(&target->db, is_reported, arguments, out.draft, error),
                        error);
}
