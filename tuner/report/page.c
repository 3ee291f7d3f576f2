#include "tuner/report/page.h"

#include "db/trials.h"
#include "tuner/base/files.h"
#include "tuner/base/form.h"
#include "tuner/base/process.h"
#include "tuner/codegen/disassembly.h"
#include "tuner/report/summary.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <zlib.h>

/* One problem on one GPU. Its details are compressed, and the page unpacks them when they are
 * shown. */
typedef struct entry {
    gpu_model gpu;
    json_t *summary, *details;
    candidate *winner; /* or NULL */
} entry;

typedef struct report {
    gpu_filter *wanted;
    const void *context;
    LIST(entry) entries;
    atomic_int next, failures;
} report;

/* ---- Reading ---- */

static void add_winner(entry *entry, const winner_row *winner) {
    const roofline *roof = &winner->roofline;
    entry->winner = candidate_of_winner(winner);
    json_object_update_new(entry->summary, summary_of_winner(winner));
    put_real(entry->summary, "flops", roof->flops);
    put_real(entry->summary, "bytes", roof->bytes);
    put_real(entry->summary, "peak_flops", roof->peak_flops);
    put_real(entry->summary, "peak_bytes", roof->peak_bytes);
}

static bool add_entry(database *db, sqlite3_stmt *row, report *report, error *error) {
    const char *key = row_text(row, 3);
    json_t *list = json_array();
    entry entry = {row_gpu(row, 0), json_object(), json_pack("{so}", "trials", list), NULL};
    for (int i = 0; i < 7; i += i ? 1 : 3)
        put_text(entry.summary, sqlite3_column_name(row, i), row_text(row, i));
    auto_cursor found = winners_select(
        db, (winner_filter){.key = key, .gpu = &entry.gpu, .with_code = true}, error);
    winner_row winner;
    if (winners_next(&found, &winner)) add_winner(&entry, &winner);
    auto_cursor trials =
        trials_select(db, &entry.gpu, key, get_text(entry.summary, "cache"), error);
    for (trial_row trial; trials_next(&trials, &trial);)
        json_array_append_new(list, json_pack("[o o o o]", json_text(trial.config),
                                              json_text(trial.outcome), json_figure(trial.time_us),
                                              json_text(trial.detail)));
    put_integer(entry.summary, "trials", (int64_t)json_array_size(list));
    LIST_ADD(report->entries, entry);
    return found.ok && trials.ok;
}

static bool read_entries(database *db, report *report, error *error) {
    auto_cursor problems = database_select(
        db, error,
        "SELECT g.name AS gpu, capability, multiprocessors, key, r.name, group_name AS \"group\","
        " cache, max(started) FROM runs r JOIN gpus g ON g.id = gpu_id"
        " JOIN problems p ON p.id = problem_id GROUP BY gpu_id, problem_id",
        "");
    while (cursor_next(&problems))
        if (report->wanted(report->context, row_text(problems.row, 0)) &&
            !add_entry(db, problems.row, report, error))
            return false;
    return problems.ok;
}

/* ---- Packing ---- */

static json_t *in_base64(const unsigned char *bytes, size_t count) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    auto_text out = {0};
    char *next = text_extend(&out, (8 * count + 5) / 6);
    for (size_t bit = 0; bit < 8 * count; bit += 6) {
        const unsigned pair =
            (unsigned)bytes[bit / 8] << 8 | (bit / 8 + 1 < count ? bytes[bit / 8 + 1] : 0);
        *next++ = digits[pair >> (10 - bit % 8) & 63];
    }
    return json_stringn(out.data, out.length);
}

static void add_code(entry *entry) {
    error reason;
    auto_free char *sass = disassemble(entry->winner, &reason);
    put_text(entry->details, "CUDA", entry->winner->source.code.data);
    put_text(entry->details, "PTX", entry->winner->ptx);
    put_text(entry->details, "SASS", sass ? sass : reason.message);
}

static bool pack(entry *entry) {
    if (entry->winner) add_code(entry);
    auto_free char *plain = json_dumps(entry->details, JSON_COMPACT | JSON_REAL_PRECISION(6));
    uLongf bytes = compressBound(strlen(plain));
    auto_free unsigned char *packed = allocate(bytes, 1);
    const bool ok = compress2(packed, &bytes, (const Bytef *)plain, strlen(plain), 3) == Z_OK;
    if (ok) json_object_set_new(entry->summary, "details", in_base64(packed, bytes));
    return ok;
}

static void *pack_some(void *context) {
    report *report = context;
    for (int i; (i = report->next++) < report->entries.count;)
        report->failures += !pack(&report->entries.items[i]);
    return NULL;
}

/* nvdisasm takes half a second for any kernel that is not in the cache. */
static bool pack_all(report *report, error *error) {
    const int helpers = min_int(processor_count(), report->entries.count) - 1;
    auto_free pthread_t *threads = allocate((size_t)helpers + 1, sizeof *threads);
    int started = 0;
    while (started < helpers && pthread_create(&threads[started], NULL, pack_some, report) == 0)
        started++;
    pack_some(report);
    while (started > 0) pthread_join(threads[--started], NULL);
    return report->failures == 0 || fail_memory(error);
}

/* ---- Writing ---- */

/* With no "<" in it, nothing in the data can end its element. */
static char *embeddable(const report *report) {
    json_auto_t *all = json_array();
    for (int i = 0; i < report->entries.count; i++)
        json_array_append(all, report->entries.items[i].summary);
    auto_free char *plain = json_dumps(all, JSON_COMPACT | JSON_REAL_PRECISION(6));
    text safe = {0};
    FOR_PIECES(piece, plain, "<") text_add(&safe, "%s%s", safe.data ? "\\u003c" : "", piece);
    return text_take(&safe);
}

static void fill_page(const report *report, text *page) {
    auto_free char *data = embeddable(report);
    auto_free char *script = formatted("%s%s", file_built_in("templates/report/charts.js"),
                                       file_built_in("templates/report/page.js"));
    const char *const pairs[][2] = {{"data", data},
                                    {"style", file_built_in("templates/report/page.css")},
                                    {"script", script},
                                    {"version", TUNE_VERSION},
                                    {0}};
    form_fill("templates/report/page.html", pairs, page);
}

bool page_write(database *db, gpu_filter *wanted, const void *context, text *page, error *error) {
    report report = {.wanted = wanted, .context = context};
    const bool ok = read_entries(db, &report, error) &&
                    (report.entries.count > 0 ||
                     fail(error, TUNE_MISS, "%s has nothing to report", db->path)) &&
                    pack_all(&report, error);
    if (ok) fill_page(&report, page);
    for (int i = 0; i < report.entries.count; i++) {
        json_decref(report.entries.items[i].summary);
        json_decref(report.entries.items[i].details);
        candidate_free(report.entries.items[i].winner);
    }
    free(report.entries.items);
    return ok;
}
