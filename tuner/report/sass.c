#include "tuner/report/sass.h"

#include "runtime/base/words.h"

#include <stdio.h>
#include <string.h>

typedef struct instruction {
    char opcode[16], modifiers[64];
    bool conditional;
    int loop_start; /* where it branches back to, or -1 */
} instruction;

typedef LIST(instruction) listing;

typedef struct stretch {
    int first, count;
} stretch;

/* ---- Reading ---- */

/* After an address come a predicate, if any, then OPCODE.MODIFIERS and the operands. */
static void read_instruction(const char *line, const json_t *labels, listing *code) {
    instruction read = {.loop_start = -1};
    line += strspn(line, " ");
    read.conditional = *line == '@';
    if (read.conditional) line += strcspn(line, " ");
    line += strspn(line, " ");
    const int name = (int)strcspn(line, ". ;"), whole = (int)strcspn(line, " ;");
    snprintf(read.opcode, sizeof read.opcode, "%.*s", name, line);
    snprintf(read.modifiers, sizeof read.modifiers, "%.*s.", whole - name, line + name);
    const char *label = strcmp(read.opcode, "BRA") == 0 ? strchr(line, '(') : NULL;
    const json_t *target =
        label ? json_object_getn(labels, label + 1, strcspn(label + 1, ")")) : NULL;
    if (target) read.loop_start = (int)json_integer_value(target);
    if (strcmp(read.opcode, "NOP") != 0) LIST_ADD(*code, read);
}

static listing read_entry(const char *sass, const char *entry) {
    auto_free char *heading = formatted("\n.text.%s:\n", entry);
    const char *start = strstr(sass, heading);
    json_auto_t *labels = json_object();
    listing code = {0};
    FOR_PIECES(line, start ? start + 1 : "", "\n") {
        if (strncmp(line, "//---", 5) == 0) break;
        const char *address_end = strstr(line, "*/");
        if (*line == '.')
            json_object_setn_new(labels, line, strcspn(line, ":"), json_integer(code.count));
        if (*line == ' ' && address_end) read_instruction(address_end + 2, labels, &code);
    }
    return code;
}

/* ---- The main loop ---- */

/* The work of a kernel is its instructions of the highest rank that it has. */
static int rank_of(const instruction *instruction) {
    static const char *const scalar[] = {"FFMA", "DFMA", "FADD", "FMUL", "DADD", "DMUL", NULL};
    const char *opcode = instruction->opcode;
    if (strstr(opcode, "MMA")) return 3;
    return word_index(scalar, opcode) >= 0 ? 2 : strcmp(opcode, "LDG") == 0;
}

/* After the last exit lie retries of waits, which jump back into loops that they are no part of. */
static int last_exit(const listing *code) {
    int last = code->count - 1;
    while (last > 0 && strcmp(code->items[last].opcode, "EXIT") != 0) last--;
    return last;
}

/* Loops end in order, so an inner one claims its instructions before the one around it. */
static stretch find_main_loop(const listing *code) {
    enum { TRIPS = 16 }; /* a guess, to weigh a loop against the code outside all loops */
    auto_free bool *claimed = allocate((size_t)code->count + 1, sizeof *claimed);
    const int end = last_exit(code);
    int top = 0, most = 0, outside = 0;
    stretch best = {0, 0};
    for (int i = 0; i < code->count; i++) top = max_int(top, rank_of(&code->items[i]));
    for (int last = 0; last < code->count; last++) {
        const instruction *branch = &code->items[last];
        if (branch->loop_start < 0 || (last > end && !branch->conditional)) continue;
        int work = 0;
        for (int i = branch->loop_start; i <= last; i++) {
            work += !claimed[i] && rank_of(&code->items[i]) == top;
            claimed[i] = true;
        }
        if (work > most)
            most = work, best = (stretch){branch->loop_start, last + 1 - branch->loop_start};
    }
    for (int i = 0; i < code->count; i++) outside += !claimed[i] && rank_of(&code->items[i]) == top;
    return TRIPS * most >= outside ? best : (stretch){0, 0};
}

/* ---- Counting ---- */

static void access_name(const instruction *instruction, char name[48]) {
    static const char *const sized[] = {"LDG", "STG", "LDS", "STS",    "LDL",
                                        "STL", "LD",  "ST",  "LDGSTS", NULL};
    static const char *const bulk[] = {"LDSM", "STSM", "UTMALDG", "UTMASTG", "UBLKCP",
                                       "RED",  "REDG", "ATOMG",   NULL};
    static const char *const widths[] = {".256.", ".128.", ".64.", "16.", ".U8.", ".S8.", "."};
    static const int bits[] = {256, 128, 64, 16, 8, 8, 32};
    int width = 0;
    while (width < COUNT_OF(widths) - 1 && !strstr(instruction->modifiers, widths[width])) width++;
    *name = '\0';
    if (word_index(sized, instruction->opcode) >= 0)
        snprintf(name, 48, "%s.%d", instruction->opcode, bits[width]);
    if (word_index(bulk, instruction->opcode) >= 0) snprintf(name, 48, "%s", instruction->opcode);
}

static json_t *largest_first(json_t *counts) {
    json_t *sorted = json_object();
    while (json_object_size(counts) > 0) {
        const char *leader = NULL;
        FOR_MEMBERS(name, count, counts)
            if (!leader || json_integer_value(count) > get_integer(counts, leader)) leader = name;
        put_integer(sorted, leader, get_integer(counts, leader));
        json_object_del(counts, leader);
    }
    json_decref(counts);
    return sorted;
}

static json_t *describe(const listing *code, stretch part, bool with_mix) {
    json_t *mix = json_object(), *accesses = json_object();
    for (int i = part.first; i < part.first + part.count; i++) {
        const instruction *each = &code->items[i];
        char name[48];
        access_name(each, name);
        if (with_mix) put_integer(mix, each->opcode, get_integer(mix, each->opcode) + 1);
        if (*name) put_integer(accesses, name, get_integer(accesses, name) + 1);
    }
    json_t *described = json_pack("{si so so}", "instructions", part.count, "mix",
                                  largest_first(mix), "accesses", largest_first(accesses));
    if (!with_mix) json_object_set_new(described, "mix", json_null());
    return described;
}

json_t *sass_describe(const char *sass, const char *entry) {
    auto_free listing code = read_entry(sass, entry);
    const stretch loop = find_main_loop(&code);
    json_t *described = describe(&code, (stretch){0, code.count}, loop.count == 0);
    json_object_set_new(described, "main_loop",
                        loop.count ? describe(&code, loop, true) : json_null());
    return described;
}
