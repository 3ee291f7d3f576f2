#include "tuner/cli/missed.h"

#include "runtime/winners/lookup.h"
#include "tuner/base/files.h"

#include <stdio.h>
#include <string.h>

enum { LARGEST_RECORD = 1 << 30, FIRST_BAND = 64, BAND_RATIO = 16 };

typedef struct miss {
    problem problem;
    int64_t count;
    int order;
} miss;

typedef LIST(miss) miss_list;

static size_span span_at(const problem *problem, int index) {
    return problem->operation ? problem->operation->fields[index].span : SPAN_FIXED;
}

static void set_range(problem *problem, const char *name, int64_t low, int64_t high) {
    field *field = (struct field *)problem_field(problem, name);
    field->low = low, field->high = high;
}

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

/* Equal for problems that one kernel with ranges could serve. One that allows an FFT or atomics is
 * kept apart from one that does not, which would cost it speed. */
static problem_words kin_of(problem problem) {
    for (int i = 0; i < problem.count; i++)
        if (span_at(&problem, i) >= SPAN_FOLDED) set_range(&problem, problem.fields[i].name, 1, 1);
    for (int i = 0; problem.operation && i < problem.count; i++)
        if (problem.fields[i].role == FIELD_CLASS &&
            !field_is_switch(&problem.operation->fields[i]))
            problem_put_integer(&problem, problem.fields[i].name, FULL_ALIGNMENT);
    return problem_text(&problem, PROBLEM_KEY);
}

/* ---- Folding ---- */

static int64_t power_of_two_from(int64_t value) {
    int64_t power = 1;
    while (power < value) power *= 2;
    return power;
}

/* Strides that suited one size may not suit them all; without them the problem promises less. */
static bool settle(problem *made) {
    error unsuited;
    problem copy = *made;
    if (problem_complete(&copy, &unsuited)) return *made = copy, true;
    for (int i = 0; i < made->count; i++)
        if (made->fields[i].role == FIELD_ARGUMENT && made->fields[i].type == FIELD_INTEGER)
            made->fields[i].low = made->fields[i].high = made->operation->fields[i].low;
    return problem_complete(made, &unsuited);
}

/* Sizes that were not seen will come too, so a range goes on to a power of two, if it can. */
static void widen(problem *made, const char *name) {
    for (int side = 0; side < 2; side++) {
        const field *field = problem_field(made, name);
        if (field->low == field->high) return;
        problem wider = *made;
        const int64_t high = power_of_two_from(field->high + field->high / 4),
                      low = power_of_two_from(field->low - field->low / 5 + 1) / 2;
        set_range(&wider, name, side ? field->low : low,
                  side && high <= 1 << 30 ? high : field->high);
        if (settle(&wider)) *made = wider;
    }
}

/* The narrowest problem that serves them all. */
static problem span_of(const miss *kin, int count) {
    problem all = kin[0].problem;
    for (int i = 1; i < count; i++) {
        for (int f = 0; f < all.count; f++) {
            field *ours = &all.fields[f];
            const field *theirs = &kin[i].problem.fields[f];
            if (ours->role != FIELD_SIZE && ours->role != FIELD_CLASS) continue;
            if (theirs->low < ours->low) ours->low = theirs->low;
            ours->high = ours->role == FIELD_CLASS   ? ours->low
                         : theirs->high > ours->high ? theirs->high
                                                     : ours->high;
        }
    }
    return all;
}

static void add_bands(const problem *all, int banded, const miss *kin, int count, miss_list *out) {
    const field *whole = &all->fields[banded];
    const char *name = whole->name;
    for (int64_t low = whole->low, edge = FIRST_BAND; low <= whole->high; edge *= BAND_RATIO) {
        if (edge < 2 * low && edge < whole->high) continue; /* a sliver joins the next band */
        miss band = {*all, 0, out->count};
        const int64_t high = edge < whole->high ? edge : whole->high;
        set_range(&band.problem, name, low, high);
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
    problem all = span_of(kin, count);
    const bool folds = count > 1 && all.operation && settle(&all);
    int64_t total = 0;
    for (int i = 0; i < count; i++) total += kin[i].count;
    for (int i = 0; i < count; i++)
        if (!folds || (2 * kin[i].count > total && problem_is_ranged(&all)))
            LIST_ADD(*out, (miss){kin[i].problem, kin[i].count, out->count});
    if (!folds) return;
    int banded = 0;
    while (banded < all.count && span_at(&all, banded) != SPAN_BANDED) banded++;
    if (banded < all.count) widen(&all, all.operation->fields[banded].name);
    for (int i = 0; i < all.count; i++)
        if (span_at(&all, i) == SPAN_FOLDED) widen(&all, all.operation->fields[i].name);
    if (banded < all.count) {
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
        json_array_append_new(get_array(families, kin_of(problem).text), json_string_nocheck(text));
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
