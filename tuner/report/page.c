#include "tuner/report/page.h"

#include "db/trials.h"
#include "runtime/winners/lookup.h"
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

static bool add_entry(void *context, sqlite3_stmt *row) {
    report *report = context;
    const gpu_model gpu = row_gpu(row, 0);
    if (!report->wanted(report->context, gpu.name)) return true;
    json_t *summary =
        json_pack("{so so so so so}", "gpu", json_text(gpu.name), "key",
                  json_text(row_text(row, 3)), "name", json_text(row_text(row, 4)), "group",
                  json_text(row_text(row, 5)), "cache", json_text(row_text(row, 6)));
    LIST_ADD(report->entries, (entry){gpu, summary, json_pack("{s[]}", "trials"), NULL});
    return true;
}

static bool add_winner(void *context, const winner_row *winner) {
    entry *entry = context;
    const roofline *roof = &winner->roofline;
    entry->winner = candidate_of_winner(winner);
    json_object_update_new(entry->summary, summary_of_winner(winner));
    put_real(entry->summary, "flops", roof->flops);
    put_real(entry->summary, "bytes", roof->bytes);
    put_real(entry->summary, "peak_flops", roof->peak_flops);
    put_real(entry->summary, "peak_bytes", roof->peak_bytes);
    return false;
}

static bool add_trial(void *trials, const trial_row *trial) {
    json_array_append_new(trials, json_pack("[o o o o]", json_text(trial->config),
                                            json_text(trial->outcome), json_figure(trial->time_us),
                                            json_text(trial->detail)));
    return true;
}

static bool read_entry(database *db, entry *entry) {
    char *key = duplicate_text(get_text(entry->summary, "key"));
    json_t *trials = json_object_get(entry->details, "trials");
    const winner_filter filter = {.key = key, .gpu = &entry->gpu, .with_code = true};
    const bool ok =
        winners_visit(db, &filter, add_winner, entry) &&
        trials_visit(db, &entry->gpu, key, get_text(entry->summary, "cache"), add_trial, trials);
    put_integer(entry->summary, "trials", (int64_t)json_array_size(trials));
    free(key);
    return ok;
}

static bool read_entries(database *db, report *report) {
    bool ok = database_query(db, add_entry, report,
                             "SELECT g.name, capability, multiprocessors, key, r.name, group_name, "
                             "cache, max(started) FROM runs r"
                             " JOIN gpus g ON g.id = gpu_id JOIN problems p ON p.id = problem_id "
                             "GROUP BY gpu_id, problem_id",
                             "");
    for (int i = 0; ok && i < report->entries.count; i++)
        ok = read_entry(db, &report->entries.items[i]);
    return ok;
}

/* ---- Packing ---- */

static json_t *in_base64(const unsigned char *bytes, size_t count) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    text out = {0};
    char *next = text_extend(&out, (8 * count + 5) / 6);
    for (size_t bit = 0; bit < 8 * count; bit += 6) {
        const unsigned pair =
            (unsigned)bytes[bit / 8] << 8 | (bit / 8 + 1 < count ? bytes[bit / 8 + 1] : 0);
        *next++ = digits[pair >> (10 - bit % 8) & 63];
    }
    json_t *encoded = json_stringn(out.data, out.length);
    text_free(&out);
    return encoded;
}

static void add_code(entry *entry) {
    error reason;
    char *sass = disassemble(entry->winner, &reason);
    put_text(entry->details, "CUDA", entry->winner->source.code.data);
    put_text(entry->details, "PTX", entry->winner->ptx);
    put_text(entry->details, "SASS", sass ? sass : reason.message);
    free(sass);
}

static bool pack(entry *entry) {
    if (entry->winner) add_code(entry);
    char *plain = json_dumps(entry->details, JSON_COMPACT | JSON_REAL_PRECISION(6));
    uLongf bytes = compressBound(strlen(plain));
    unsigned char *packed = allocate(bytes, 1);
    const bool ok = compress2(packed, &bytes, (const Bytef *)plain, strlen(plain), 3) == Z_OK;
    if (ok) json_object_set_new(entry->summary, "details", in_base64(packed, bytes));
    free(packed);
    free(plain);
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
    pthread_t *threads = allocate((size_t)helpers + 1, sizeof *threads);
    int started = 0;
    while (started < helpers && pthread_create(&threads[started], NULL, pack_some, report) == 0)
        started++;
    pack_some(report);
    while (started > 0) pthread_join(threads[--started], NULL);
    free(threads);
    return report->failures == 0 || fail_memory(error);
}

/* ---- Writing ---- */

/* With no "<" in it, nothing in the data can end its element. */
static char *embeddable(const report *report) {
    json_t *all = json_array();
    for (int i = 0; i < report->entries.count; i++)
        json_array_append(all, report->entries.items[i].summary);
    char *plain = json_dumps(all, JSON_COMPACT | JSON_REAL_PRECISION(6)), *rest = plain;
    text safe = {0};
    while (rest) {
        const char *piece = strsep(&rest, "<");
        text_add(&safe, "%s%s", piece, rest ? "\\u003c" : "");
    }
    free(plain);
    json_decref(all);
    return text_take(&safe);
}

static bool fill_page(const report *report, text *page, error *error) {
    char *data = embeddable(report);
    text style = {0}, script = {0};
    const bool ok =
        file_read("builtin:templates/report/page.css", MAX_SOURCE_BYTES, &style, error) &&
        file_read("builtin:templates/report/charts.js", MAX_SOURCE_BYTES, &script, error) &&
        file_read("builtin:templates/report/page.js", MAX_SOURCE_BYTES, &script, error) &&
        form_fill("builtin:templates/report/page.html",
                  (const char *const[][2]){{"data", data},
                                           {"style", style.data},
                                           {"script", script.data},
                                           {"version", TUNE_VERSION},
                                           {0}},
                  page, error);
    text_free(&style);
    text_free(&script);
    free(data);
    return ok;
}

bool page_write(database *db, gpu_filter *wanted, const void *context, text *page, error *error) {
    report report = {.wanted = wanted, .context = context};
    const bool ok = database_ok(db, read_entries(db, &report), error) &&
                    (report.entries.count > 0 ||
                     fail(error, TUNE_MISS, "%s has nothing to report", db->path)) &&
                    pack_all(&report, error) && fill_page(&report, page, error);
    for (int i = 0; i < report.entries.count; i++) {
        json_decref(report.entries.items[i].summary);
        json_decref(report.entries.items[i].details);
        candidate_free(report.entries.items[i].winner);
    }
    free(report.entries.items);
    return ok;
}
