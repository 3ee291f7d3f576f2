#include "tuner/report/overview.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *title_of(const json_t *result) {
    return get_text(result, *get_text(result, "name") ? "name" : "key");
}

/* Spreadsheets get plain numbers, and an empty cell for none. */
static figure shown(figure for_people, double value, table_format format) {
    figure plain = {""};
    if (isfinite(value)) snprintf(plain.text, sizeof plain.text, "%.6g", value);
    return format == TABLE_CSV ? plain : for_people;
}

static figure time_in(const json_t *object, const char *key, table_format format) {
    return shown(figure_time(get_real(object, key)), get_real(object, key), format);
}

static figure ratio(double value, table_format format) {
    return shown(figure_ratio(value), value, format);
}

static void add_means(table *table, const json_t *results, table_format format) {
    json_auto_t *groups = json_object();
    FOR_ELEMENTS(result, results) {
        const char *group = *get_text(result, "group") ? get_text(result, "group") : "all";
        json_array_append_new(get_array(groups, group), json_figure(get_real(result, "speedup")));
    }
    FOR_MEMBERS(group, speedups, groups) {
        size_t measured = 0;
        double sum = 0;
        FOR_ELEMENTS(result, speedups)
            if (json_is_real(result)) sum += log(json_real_value(result)), measured++;
        auto_free char *title = formatted("%s: geometric mean of %zu of %zu", group, measured,
                                          json_array_size(speedups));
        if (measured > 1)
            table_add(table, title, "", "", "", "", ratio(exp(sum / (double)measured), format).text,
                      "");
    }
}

void overview_print(const json_t *results, table_format format) {
    auto_table table = {.alignment = "lrrrrrr", .format = format};
    table_add(&table, "problem", "time us", "interval", "vendor us", "interval", "speed-up",
              "floor us");
    FOR_ELEMENTS(result, results) {
        const json_t *vendor = json_object_get(result, "vendor");
        table_add(&table, title_of(result), time_in(result, "time_us", format).text,
                  time_in(result, "interval_us", format).text,
                  time_in(vendor, "time_us", format).text,
                  time_in(vendor, "interval_us", format).text,
                  ratio(get_real(result, "speedup"), format).text,
                  time_in(result, "floor_us", format).text);
    }
    add_means(&table, results, format);
    table_print(&table);
}

static void add_rung(table *table, const json_t *result, const char *name, const json_t *timing,
                     double vendor_us) {
    const double share = 100 * vendor_us / get_real(timing, "time_us");
    figure percent = {"-"};
    if (isfinite(share))
        snprintf(percent.text, sizeof percent.text, share < 1 ? "%.2g%%" : "%.1f%%", share);
    table_add(table, title_of(result), name, time_in(timing, "time_us", table->format).text,
              time_in(timing, "interval_us", table->format).text,
              shown(percent, share, table->format).text);
}

static void add_ladder(table *table, const json_t *result) {
    const json_t *vendor = json_object_get(result, "vendor"), *cpu = json_object_get(result, "cpu");
    json_auto_t *floor = json_pack("{so}", "time_us", json_figure(get_real(result, "floor_us")));
    const json_t *yardstick = json_is_object(vendor) ? vendor : floor;
    const double yardstick_us = get_real(yardstick, "time_us"),
                 share_run = get_real(cpu, "share_run");
    auto_free char *cpu_name =
        formatted(share_run < 1 ? "a plain CPU loop, scaled up from %.2g%%" : "a plain CPU loop",
                  100 * share_run);
    if (cpu) add_rung(table, result, cpu_name, cpu, yardstick_us);
    FOR_ELEMENTS(rung, json_object_get(result, "families"))
        add_rung(table, result, get_text(rung, "name"), rung, yardstick_us);
    if (yardstick_us > 0)
        add_rung(table, result, yardstick == vendor ? get_text(vendor, "name") : "the floor",
                 yardstick, yardstick_us);
}

void overview_print_ladders(const json_t *results, table_format format) {
    auto_table table = {.alignment = "llrrr", .format = format};
    table_add(&table, "problem", "family", "time us", "interval", "share of speed");
    for (size_t i = 0; i < json_array_size(results); i++)
        add_ladder(&table, json_array_get(results, i));
    if (json_array_size(results) == 1 && format == TABLE_PLAIN) {
        printf("%s\n", title_of(json_array_get(results, 0)));
        for (int i = 0; i < table.cells.count; i += (int)strlen(table.alignment))
            *table.cells.items[i] = '\0';
    }
    table_print(&table);
}
