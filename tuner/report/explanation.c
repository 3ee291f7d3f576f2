#include "tuner/report/explanation.h"

#include "tuner/report/figures.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_OPCODES = 8 };

/* Writes one side's cell, or nothing if it has no such fact. */
typedef void cell_writer(const json_t *subject, const char *key, text *cell);

typedef struct sheet {
    table table;
    const json_t *sides[2];
} sheet;

static void add_row(sheet *sheet, const char *label, cell_writer *write, const char *key) {
    text cells[2] = {0};
    for (int i = 0; i < 2; i++)
        if (json_is_object(sheet->sides[i])) write(sheet->sides[i], key, &cells[i]);
    auto_free char *indented = formatted("  %s", label);
    if (cells[0].length + cells[1].length > 0)
        table_add(&sheet->table, indented, cells[0].data ? cells[0].data : "-",
                  cells[1].data ? cells[1].data : "-");
    text_free(&cells[0]);
    text_free(&cells[1]);
}

static void add_gap(sheet *sheet) { table_add(&sheet->table, "", "", ""); }

/* Moves both sides to a member, or with no key to an element. */
static void enter(sheet *sheet, const char *key, size_t index) {
    for (int i = 0; i < 2; i++)
        sheet->sides[i] =
            key ? json_object_get(sheet->sides[i], key) : json_array_get(sheet->sides[i], index);
}

/* ---- Cells ---- */

static void write_value(const json_t *value, text *cell) {
    if (json_is_string(value)) text_add(cell, "%s", json_string_value(value));
    if (json_is_number(value)) text_add(cell, "%.9g", json_number_value(value));
    if (json_is_boolean(value)) text_add(cell, json_is_true(value) ? "true" : "false");
}

static void plain(const json_t *subject, const char *key, text *cell) {
    write_value(json_object_get(subject, key), cell);
}

static void count(const json_t *subject, const char *key, text *cell) {
    if (json_object_get(subject, key))
        text_add(cell, "%s", figure_count((double)get_integer(subject, key)).text);
}

static void timing(const json_t *subject, const char *key, text *cell) {
    const char *origin = get_text(subject, "origin");
    if (isnan(get_real(subject, key))) {
        text_add(cell, "not measured");
    } else {
        text_add(cell, "%s us, as %s", figure_time(get_real(subject, key)).text,
                 strcmp(origin, "winner") ? "a trial" : "the winner");
        if (get_flag(subject, "ranged")) text_add(cell, "; the geometric mean over its range");
    }
}

static void floor_time(const json_t *subject, const char *key, text *cell) {
    const double share = get_real(subject, key) / get_real(subject, "time_us");
    if (share > 0)
        text_add(cell, "%s us; it reaches %.0f%% of that speed",
                 figure_time(get_real(subject, key)).text, 100 * share);
}

static void rate(const json_t *subject, const char *key, text *cell) {
    const json_t *rate = json_object_get(subject, key);
    if (json_is_object(rate)) text_add(cell, "%.4g", get_real(rate, "achieved"));
    if (get_real(rate, "share") > 0)
        text_add(cell, " of %.4g: %.0f%%", get_real(rate, "ceiling"),
                 100 * get_real(rate, "share"));
}

static void occupancy(const json_t *launch, const char *key, text *cell) {
    text_add(cell, "%.0f%%, %d resident", 100 * get_real(launch, key),
             (int)get_integer(launch, "resident_blocks"));
}

static void words(const json_t *launch, const char *key, text *cell) {
    FOR_ELEMENTS(word, json_object_get(launch, key))
        text_add(cell, "%s%s", word_index ? ", " : "", json_string_value(word));
}

static void waves(const json_t *launch, const char *key, text *cell) {
    const double waves = get_real(launch, key);
    text_add(cell, "%.2f, the last %.0f%% full", waves, 100 * (waves - ceil(waves) + 1));
}

static const json_t *main_part(const json_t *sass) {
    const json_t *loop = json_object_get(sass, "main_loop");
    return json_is_object(loop) ? loop : sass;
}

static void loop_size(const json_t *sass, const char *key, text *cell) {
    if (main_part(sass) == sass) text_add(cell, "none; all of it:");
    if (main_part(sass) != sass) count(main_part(sass), key, cell);
}

static void opcode(const json_t *sass, const char *key, text *cell) {
    const int64_t number = get_integer(json_object_get(main_part(sass), "mix"), key);
    if (number)
        text_add(cell, "%d (%.0f%%)", (int)number,
                 100.0 * (double)number / (double)get_integer(main_part(sass), "instructions"));
}

static void accesses(const json_t *sass, const char *key, text *cell) {
    const int64_t in_loop =
        get_integer(json_object_get(json_object_get(sass, "main_loop"), "accesses"), key);
    count(json_object_get(sass, "accesses"), key, cell);
    if (in_loop) text_add(cell, ", %d in the loop", (int)in_loop);
}

/* ---- Sections ---- */

/* A row for each of the first `most` keys of either object. */
static void add_rows(sheet *sheet, const json_t *first, const json_t *second, size_t most,
                     const char *indent, cell_writer *write) {
    json_auto_t *keys = json_object();
    for (int side = 0; side < 2; side++) {
        size_t taken = 0;
        FOR_MEMBERS(key, unused, (json_t *)(side ? second : first))
            if (taken++ < most) put_flag(keys, key, true);
    }
    FOR_MEMBERS(key, unused, keys) {
        auto_free char *label = formatted("%s%s", indent, key);
        add_row(sheet, label, write, key);
    }
}

static void add_launch(sheet *sheet) {
    add_gap(sheet);
    add_row(sheet, "launch", plain, "entry");
    add_row(sheet, "blocks", count, "blocks");
    add_row(sheet, "threads", count, "threads");
    add_row(sheet, "registers", count, "registers");
    add_row(sheet, "shared bytes", count, "shared_bytes");
    add_row(sheet, "spilled bytes", count, "spill_bytes");
    add_row(sheet, "occupancy", occupancy, "occupancy");
    add_row(sheet, "limited by", words, "limited_by");
    add_row(sheet, "waves", waves, "waves");
    enter(sheet, "sass", 0);
    const json_t *first = sheet->sides[0], *second = sheet->sides[1];
    add_row(sheet, "instructions", count, "instructions");
    add_row(sheet, "in the main loop", loop_size, "instructions");
    add_rows(sheet, json_object_get(main_part(first), "mix"),
             json_object_get(main_part(second), "mix"), MOST_OPCODES, "  ", opcode);
    if (json_is_object(first)) table_add(&sheet->table, "  accesses, by bits", "", "");
    add_rows(sheet, json_object_get(first, "accesses"), json_object_get(second, "accesses"),
             SIZE_MAX, "  ", accesses);
}

static void print_parameters(const json_t *parameters) {
    auto_table table = {.alignment = "llrl"};
    printf("\nFrom the family's %d timed trials. A time with * is that of the fastest trial with "
           "the value,\nin which other parameters differ too.\n\n",
           (int)get_integer(json_array_get(parameters, 0), "trials"));
    table_add(&table, "  parameter", "value", "of the variance", "time with a neighbouring value");
    FOR_ELEMENTS(parameter, parameters) {
        text name = {0}, value = {0}, share = {0}, costs = {0};
        text_add(&name, "  %s", get_text(parameter, "name"));
        plain(parameter, "value", &value);
        text_add(&share, "%.0f%%", 100 * get_real(parameter, "share"));
        FOR_ELEMENTS(neighbour, json_object_get(parameter, "neighbours")) {
            text_add(&costs, "%s", neighbour_index ? ", " : "");
            plain(neighbour, "value", &costs);
            text_add(&costs, ": %+.1f%%%s", 100 * (get_real(neighbour, "ratio") - 1),
                     get_flag(neighbour, "alone") ? "" : "*");
        }
        table_add(&table, name.data, value.data, share.data, costs.data);
        text *const cells[] = {&name, &value, &share, &costs};
        for (int i = 0; i < COUNT_OF(cells); i++) text_free(cells[i]);
    }
    table_print(&table);
}

void explanation_print(const json_t *first, const json_t *second) {
    sheet sheet = {{.alignment = second ? "lll" : "ll"}, {first, second}};
    printf("%s on %s\n\n", get_text(first, "key"), get_text(first, "gpu"));
    enter(&sheet, "config", 0);
    add_rows(&sheet, sheet.sides[0], sheet.sides[1], SIZE_MAX, "", plain);
    add_gap(&sheet);
    sheet.sides[0] = first, sheet.sides[1] = second;
    add_row(&sheet, "time", timing, "time_us");
    add_row(&sheet, "floor", floor_time, "floor_us");
    add_row(&sheet, "TFLOP/s", rate, "tflops");
    add_row(&sheet, "GB/s", rate, "gb_per_s");
    add_row(&sheet, "ceiling that binds", plain, "bound_by");
    for (size_t i = 0;; i++) {
        sheet.sides[0] = first, sheet.sides[1] = second;
        enter(&sheet, "launches", 0);
        enter(&sheet, NULL, i);
        if (!sheet.sides[0] && !sheet.sides[1]) break;
        add_launch(&sheet);
    }
    table_print(&sheet.table);
    table_free(&sheet.table);
    if (json_array_size(json_object_get(first, "parameters")) > 0)
        print_parameters(json_object_get(first, "parameters"));
}
