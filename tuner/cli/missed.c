#include "tuner/cli/missed.h"

#include "runtime/winners/lookup.h"
#include "tuner/base/files.h"
#include "tuner/run/ranges.h"

#include <stdio.h>
#include <string.h>

enum { LARGEST_RECORD = 1 << 30 };

typedef struct miss {
    problem problem;
    int64_t count;
    int order;
} miss;

typedef LIST(miss) miss_list;

/* ---- Reading ---- */

static bool is_wanted(const problem *problem, const space *space) {
    return space ? strcmp(problem->name, space_subject(space)) == 0 : problem->operation != NULL;
}

/* Adds up the counts of each problem's text. */
static bool read_counts(const char *path, json_t *counts, error *error) {
    auto_free char *text = file_read_text(path, LARGEST_RECORD, error);
    char *rest = text;
    for (int number = 1; rest; number++) {
        char *line = strsep(&rest, "\n"), *words;
        if (!line[strspn(line, " \t")] || *line == '#') continue;
        const long long count = strtoll(line, &words, 10);
        problem problem;
        if (count < 0 || count >= 1LL << 48)
            return refuse(error, "%s:%d: the count is out of range", path, number);
        if (!problem_parse(&problem, words, error)) return fail_in(error, "%s:%d: ", path, number);
        const problem_words full = problem_text(&problem, PROBLEM_FULL);
        const int64_t sum = get_integer(counts, full.text) + (words == line ? 1 : count);
        json_object_set_new_nocheck(counts, full.text, json_integer(sum));
    }
    return text;
}

/* ---- Folding ---- */

static void add_bands(const problem *all, int banded, const miss *kin, int count, miss_list *out) {
    const field *whole = &all->fields[banded];
    const char *name = whole->name;
    for (int64_t low = whole->low, edge = FIRST_BAND; low <= whole->high; edge *= BAND_RATIO) {
        if (edge < 2 * low && edge < whole->high) continue; /* a sliver joins the next band */
        miss band = {*all, 0, out->count};
        const int64_t high = edge < whole->high ? edge : whole->high;
        band.problem.fields[banded].low = low;
        band.problem.fields[banded].high = high;
        for (int i = 0; i < count; i++) {
            const int64_t size = problem_integer(&kin[i].problem, name);
            band.count += size >= low && size <= high ? kin[i].count : 0;
        }
        LIST_ADD(*out, band);
        low = high + 1;
    }
}

/* A size that is most of the calls, as m = 1 is in decoding, also gets a kernel of its own. */
static void fold(const miss *kin, int count, miss_list *out) {
    problem all = kin[0].problem;
    for (int i = 1; i < count; i++) range_include(&all, &kin[i].problem);
    const bool folds = count > 1 && all.operation && range_settle(&all);
    int64_t total = 0;
    for (int i = 0; i < count; i++) total += kin[i].count;
    for (int i = 0; i < count; i++)
        if (!folds || (2 * kin[i].count > total && problem_is_ranged(&all)))
            LIST_ADD(*out, (miss){kin[i].problem, kin[i].count, out->count});
    if (!folds) return;
    const int banded = banded_place(&all);
    for (size_span span = SPAN_BANDED; span >= SPAN_FOLDED; span--)
        for (int i = 0; i < all.count; i++)
            if (span_at(&all, i) == span && all.fields[i].low != all.fields[i].high)
                range_widen(&all, i);
    if (banded >= 0) {
        add_bands(&all, banded, kin, count, out);
    } else {
        LIST_ADD(*out, (miss){all, total, out->count});
    }
}

static int most_missed_first(const void *left, const void *right) {
    const miss *a = left, *b = right;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : a->order - b->order;
}

/* Lists each problem's text under its kin. */
static bool gather(json_t *counts, database *db, const gpu_model *gpu, const space *space,
                   json_t *families, error *error) {
    int others = 0;
    FOR_MEMBERS(text, count, counts) {
        problem problem;
        match match;
        if (!problem_parse(&problem, text, error)) return false;
        others += !is_wanted(&problem, space);
        if (!is_wanted(&problem, space) || lookup(db, gpu, &problem, &match, error)) continue;
        if (error->status != TUNE_MISS) return false;
        json_array_append_new(get_array(families, kin_of(problem, banded_place(&problem)).text),
                              json_string_nocheck(text));
    }
    if (others)
        fprintf(stderr, "%d recorded problems need another --space, and are left out\n", others);
    return true;
}

bool missed_read(const char *path, database *db, const gpu_model *gpu, const space *space,
                 request_list *requests, error *error) {
    json_auto_t *counts = json_object(), *families = json_object();
    auto_free miss_list folded = {0};
    bool ok = read_counts(path, counts, error) && gather(counts, db, gpu, space, families, error);
    FOR_MEMBERS(name, members, families) {
        const int count = (int)json_array_size(members);
        auto_free miss *kin = allocate((size_t)count, sizeof *kin);
        for (int i = 0; ok && i < count; i++) {
            const char *text = json_string_value(json_array_get(members, (size_t)i));
            kin[i].count = get_integer(counts, text);
            ok = space_parse_problem(space, text, &kin[i].problem, error);
        }
        if (ok) fold(kin, count, &folded);
    }
    if (folded.count > 1)
        qsort(folded.items, (size_t)folded.count, sizeof(miss), most_missed_first);
    for (int i = 0; i < folded.count; i++)
        LIST_ADD(*requests, (request){.problem = folded.items[i].problem});
    if (ok && folded.count == 0) fprintf(stderr, "%s has nothing left to tune\n", path);
    return ok;
}
