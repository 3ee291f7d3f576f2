/* `tune best`, `tune list` and `tune report`, which show the stored winners. */
#include "runtime/winners/lookup.h"
#include "tuner/cli/commands.h"
#include "tuner/report/page.h"
#include "tuner/report/summary.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* ---- best ---- */

const char *const match_names[] = {"", "exact", "range", "sibling", "nearest"};

typedef struct showing {
    const tune_info *info;
    bool json;
} showing;

static bool show_best(void *context, const winner_row *winner) {
    const showing *showing = context;
    const tune_info *info = showing->info;
    if (showing->json) {
        json_t *object = summary_of_winner(winner);
        put_text(object, "match", match_names[info->match]);
        put_flag(object, "launchable", info->launchable);
        json_print(object);
        return false;
    }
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
    return false;
}

bool run_best(const arguments *arguments, target *target, error *error) {
    database *db = &target->db;
    gpu_model gpu;
    int misses = 0;
    if (!target_model(arguments, target, &gpu, error)) return false;
    for (int i = 0; i < target->requests.count; i++) {
        match match;
        showing showing = {&match.info, flag_text(arguments, "json")};
        if (lookup(db, &gpu, &target->requests.items[i].problem, true, &match, error)) {
            const winner_filter filter = {.id = match.winner};
            if (!database_ok(db, winners_visit(db, &filter, show_best, &showing), error))
                return false;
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

typedef struct listing {
    const arguments *arguments;
    table table;
} listing;

static bool list_winner(void *context, const winner_row *winner) {
    listing *listing = context;
    if (!winner_is_named(listing->arguments, winner)) return true;
    if (flag_text(listing->arguments, "json")) {
        json_print(summary_of_winner(winner));
    } else {
        char *family = duplicate_text(winner->config);
        char *name = strchr(family, '=') ? strchr(family, '=') + 1 : family;
        name[strcspn(name, ",")] = '\0';
        table_add(&listing->table, winner->gpu.name, winner->key, name,
                  figure_time(winner->time_us).text,
                  winner->verified ? figure_ratio(winner->vendor_us / winner->time_us).text
                                   : "unverified");
        free(family);
    }
    return true;
}

bool run_list(const arguments *arguments, target *target, error *error) {
    listing listing = {.arguments = arguments, .table.alignment = "lllrr"};
    table_add(&listing.table, "gpu", "problem", "family", "time us", "speed-up");
    const int heading_cells = listing.table.cells.count;
    const bool ok = database_ok(
        &target->db, winners_visit(&target->db, &(winner_filter){0}, list_winner, &listing), error);
    if (listing.table.cells.count > heading_cells) {
        table_print(&listing.table);
    } else if (ok && !flag_text(arguments, "json")) {
        fprintf(stderr, "%s has no such winners\n", target->db.path);
    }
    table_free(&listing.table);
    return ok;
}

/* ---- report ---- */

static bool is_reported(const void *arguments, const char *gpu_name) {
    return gpu_is_named(arguments, gpu_name);
}

bool run_report(const arguments *arguments, target *target, error *error) {
    text page = {0};
    const bool ok = (flag_text(arguments, "out") || !isatty(STDOUT_FILENO) ||
                     refuse(error, "name the page with --out FILE.html")) &&
                    page_write(&target->db, is_reported, arguments, &page, error) &&
                    target_write_output(arguments, target, &page, error);
    text_free(&page);
    return ok;
}
