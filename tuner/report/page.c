#include "tuner/report/page.h"

#include "db/energies.h"
#include "db/trials.h"
#include "db/verdicts.h"
#include "tuner/base/files.h"
#include "tuner/base/form.h"
#include "tuner/base/process.h"
#include "tuner/codegen/disassembly.h"
#include "tuner/report/summary.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <zlib.h>

enum { ENTRIES_AT_ONCE = 64 };

/* One problem on one GPU. Its details are a JSON object that is compressed as it is written, and
 * the page unpacks it when it is shown. */
typedef struct entry {
    json_t *summary;
    candidate *winner; /* or NULL */
    z_stream packer;
    text packed;
    bool failed;
} entry;

typedef struct report {
    FILE *page;
    int written, count;
    atomic_int next;
    entry entries[ENTRIES_AT_ONCE];
} report;

static void pack_text(entry *entry, const char *piece, int flush) {
    Bytef block[1 << 14];
    z_stream *packer = &entry->packer;
    packer->next_in = (Bytef *)piece;
    packer->avail_in = (uInt)strlen(piece);
    for (bool is_full = true; is_full && !entry->failed; is_full = packer->avail_out == 0) {
        packer->next_out = block;
        packer->avail_out = sizeof block;
        entry->failed = deflate(packer, flush) == Z_STREAM_ERROR;
        text_add_bytes(&entry->packed, block, sizeof block - packer->avail_out);
    }
}

/* Takes over the value. */
static void pack_value(entry *entry, const char *before, json_t *value) {
    auto_free char *dumped =
        json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
    pack_text(entry, before, Z_NO_FLUSH);
    pack_text(entry, dumped, Z_NO_FLUSH);
    json_decref(value);
}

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

static bool read_entry(database *db, sqlite3_stmt *row, entry *entry, error *error) {
    const char *key = row_text(row, 3);
    const gpu_model gpu = row_gpu(row, 0);
    *entry = (struct entry){.summary = json_object()};
    if (deflateInit(&entry->packer, 3) != Z_OK) return fail_memory(error);
    for (int i = 0; i < 6; i += i ? 1 : 3)
        put_text(entry->summary, sqlite3_column_name(row, i), row_text(row, i));
    summary_put_conditions(entry->summary, conditions_of_text(row_text(row, 6)));
    auto_cursor found =
        winners_select(db, (winner_filter){.key = key, .gpu = &gpu, .with_code = true}, error);
    winner_row winner;
    const bool has_winner = winners_next(&found, &winner);
    if (has_winner) add_winner(entry, &winner);
    auto_cursor trials =
        trials_select(db, &gpu, key, has_winner ? winner.cache : row_text(row, 6), error);
    int64_t count = 0;
    pack_text(entry, "{\"trials\":[", Z_NO_FLUSH);
    energy_row energy = {"", gpu.name, has_winner ? winner.cache : row_text(row, 6), NAN, NAN};
    const bool for_energy = strstr(key, " " ENERGY_MARK);
    bool ok = true;
    for (trial_row trial; ok && trials_next(&trials, &trial); count++) {
        json_t *fields = json_pack("[o o o o]", json_text(trial.config), json_text(trial.outcome),
                                   json_figure(trial.time_us), json_text(trial.detail));
        energy.fingerprint = trial.fingerprint;
        ok = !for_energy || energies_find(db, &energy, error);
        if (for_energy) json_array_append_new(fields, json_figure(energy.joules));
        pack_value(entry, count ? "," : "", fields);
    }
    if (ok && has_winner) {
        energy.fingerprint = winner.fingerprint;
        ok = energies_find(db, &energy, error);
        put_real(entry->summary, "energy_j", energy.joules);
    }
    pack_text(entry, "]", Z_NO_FLUSH);
    put_integer(entry->summary, "trials", count);
    return ok && found.ok && trials.ok;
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

static void finish_details(entry *entry) {
    if (entry->winner) {
        error reason;
        auto_free char *sass = disassemble(entry->winner, &reason);
        pack_value(entry, ",\"CUDA\":", json_text(entry->winner->source.code.data));
        pack_value(entry, ",\"PTX\":", json_text(entry->winner->ptx));
        pack_value(entry, ",\"SASS\":", json_text(sass ? sass : reason.message));
    }
    pack_text(entry, "}", Z_FINISH);
    json_object_set_new(entry->summary, "details",
                        in_base64((unsigned char *)entry->packed.data, entry->packed.length));
}

static void *finish_some(void *context) {
    report *report = context;
    for (int i; (i = report->next++) < report->count;) finish_details(&report->entries[i]);
    return NULL;
}

/* nvdisasm takes half a second for any kernel that is not in the cache. */
static void finish_all(report *report) {
    const int helpers = min_int(processor_count(), report->count) - 1;
    pthread_t threads[ENTRIES_AT_ONCE];
    int started = 0;
    report->next = 0;
    while (started < helpers && pthread_create(&threads[started], NULL, finish_some, report) == 0)
        started++;
    finish_some(report);
    while (started > 0) pthread_join(threads[--started], NULL);
}

/* ---- Writing ---- */

/* With no "<" in it, nothing in the data can end its element. */
static void write_summary(const json_t *summary, FILE *page) {
    auto_free char *plain = json_dumps(summary, JSON_COMPACT | JSON_REAL_PRECISION(6));
    const char *joint = "";
    FOR_PIECES(piece, plain, "<") {
        fprintf(page, "%s%s", joint, piece);
        joint = "\\u003c";
    }
}

/* Writes the entries that have been read, if all is `ok`, and frees them. */
static bool flush_entries(report *report, bool ok, error *error) {
    if (ok) finish_all(report);
    for (entry *each = report->entries; each < report->entries + report->count; each++) {
        if (ok && each->failed) ok = fail_memory(error);
        if (ok) fputs(report->written++ ? "," : "", report->page);
        if (ok) write_summary(each->summary, report->page);
        deflateEnd(&each->packer);
        text_free(&each->packed);
        json_decref(each->summary);
        candidate_free(each->winner);
    }
    report->count = 0;
    return ok;
}

static bool write_entries(database *db, gpu_filter *wanted, const void *context, FILE *page,
                          error *error) {
    report report = {.page = page};
    auto_cursor problems = database_select(
        db, error,
        "SELECT g.name AS gpu, capability, multiprocessors, key, r.name, group_name AS \"group\","
        " cache, max(started) FROM runs r JOIN gpus g ON g.id = gpu_id"
        " JOIN problems p ON p.id = problem_id GROUP BY gpu_id, problem_id",
        "");
    bool ok = true;
    while (ok && cursor_next(&problems)) {
        if (!wanted(context, row_text(problems.row, 0))) continue;
        ok = read_entry(db, problems.row, &report.entries[report.count++], error);
        if (report.count == ENTRIES_AT_ONCE) ok = flush_entries(&report, ok, error);
    }
    return flush_entries(&report, ok && problems.ok, error) &&
           (report.written > 0 || fail(error, TUNE_MISS, "%s has nothing to report", db->path));
}

static bool write_programs(database *db, gpu_filter *wanted, const void *context, FILE *page,
                           error *error) {
    json_auto_t *accounts = json_array();
    bool has_table;
    if (!database_has_verdicts(db, &has_table, error)) return false;
    auto_cursor found =
        has_table ? database_select(db, error,
                                    "SELECT gpu, account FROM programs ORDER BY measured DESC", "")
                  : (cursor){.ok = true};
    while (cursor_next(&found))
        if (wanted(context, row_text(found.row, 0)))
            json_array_append_new(accounts, json_loads(row_text(found.row, 1), 0, NULL));
    write_summary(accounts, page);
    return found.ok;
}

bool page_write(database *db, gpu_filter *wanted, const void *context, FILE *page, error *error) {
    auto_free char *script = formatted("%s%s", file_built_in("templates/report/charts.js"),
                                       file_built_in("templates/report/page.js"));
    const char *const pairs[][2] = {{"data", "[\f]"}, /* what is read goes in place of each \f */
                                    {"programs", "\f"},
                                    {"style", file_built_in("templates/report/page.css")},
                                    {"script", script},
                                    {"version", TUNE_VERSION},
                                    {0}};
    auto_text frame = {0};
    form_fill("templates/report/page.html", pairs, &frame);
    char *rest = frame.data;
    fputs(strsep(&rest, "\f"), page);
    if (!write_entries(db, wanted, context, page, error)) return false;
    fputs(strsep(&rest, "\f"), page);
    if (!write_programs(db, wanted, context, page, error)) return false;
    fputs(rest, page);
    return true;
}
