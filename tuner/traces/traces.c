#include "tuner/traces/traces.h"

#include "tuner/base/files.h"
#include "tuner/base/warning.h"
#include "tuner/traces/findings.h"

#include <inttypes.h>
#include <zlib.h>

enum { HEAD_BYTES = 1 << 20 }; /* a log may start with a program's own output */

typedef bool trace_reader(FILE *file, trace_findings *found, error *error);

static ssize_t read_unpacked(void *file, char *bytes, size_t count) {
    int status;
    const int got = gzread(file, bytes, (unsigned)count);
    gzerror(file, &status);
    return got <= 0 && status != Z_OK ? -1 : got;
}

static int close_unpacked(void *file) { return gzclose(file); }

/* zlib reads a plain file too. */
static FILE *open_unpacked(const char *path) {
    gzFile packed = gzopen(path, "rbe");
    FILE *file =
        packed
            ? fopencookie(packed, "r",
                          (cookie_io_functions_t){.read = read_unpacked, .close = close_unpacked})
            : NULL;
    if (packed && !file) gzclose(packed);
    return file;
}

/* Looking at a pipe would take its start away from whoever reads it next. */
static trace_reader *reader_of(const char *path) {
    FILE *file = file_exists(path) ? open_unpacked(path) : NULL;
    if (!file) return NULL;
    auto_free char *head = allocate(HEAD_BYTES + 1, 1);
    const bool is_empty = fread(head, 1, HEAD_BYTES, file) == 0;
    fclose(file);
    const char *start = head + strspn(head, " \t\r\n\xef\xbb\xbf"), *second = start + !is_empty;
    if (*start == '{' || (*start == '[' && second[strspn(second, " \t\r\n")] == '{'))
        return profiler_trace_read;
    return strstr(head, "][cublasLt][") ? cublaslt_log_read : NULL;
}

bool file_is_trace(const char *path) { return reader_of(path); }

static void count_one(json_t *counts, const char *key) {
    put_integer(counts, key, get_integer(counts, key) + 1);
}

void findings_add(trace_findings *found, const call *call, const problem *posed) {
    const problem plain = call_simplified(call, *posed);
    count_one(found->calls, problem_text(&plain, PROBLEM_FULL).text);
}

void findings_skip(trace_findings *found, const char *reason) { count_one(found->skipped, reason); }

/* Until they are sorted, `share` holds the calls, less a little for each problem that came earlier.
 */
static int most_called_first(const void *left, const void *right) {
    const double a = ((const request *)left)->share, b = ((const request *)right)->share;
    return (a < b) - (a > b);
}

static bool take_problems(const char *path, trace_findings *found, const operation **operation,
                          request_list *requests, error *error) {
    FOR_MEMBERS(text, calls, found->calls) {
        request each = {.share = (double)json_integer_value(calls) + 1.0 / (requests->count + 2)};
        if (!problem_parse(&each.problem, text, error)) return false;
        if (!*operation) *operation = each.problem.operation;
        if (each.problem.operation == *operation) {
            LIST_ADD(*requests, each);
        } else {
            warn("%s also has problems for `tune %s`", path,
                 operation_short_name(each.problem.operation));
        }
    }
    FOR_MEMBERS(reason, calls, found->skipped)
        warn("%s: %" PRId64 " calls are left out: %s", path, (int64_t)json_integer_value(calls),
             reason);
    if (requests->count == 0)
        return refuse(error, "%s has no call that poses such a problem", path);
    qsort(requests->items, (size_t)requests->count, sizeof(request), most_called_first);
    for (int i = 0; i < requests->count; i++) {
        request *each = &requests->items[i];
        snprintf(each->name, sizeof each->name, "%s-%d", operation_short_name(*operation), i + 1);
        each->share = 0;
    }
    return true;
}

bool trace_read(const char *path, const operation **operation, request_list *requests,
                error *error) {
    json_auto_t *calls = json_object(), *skipped = json_object();
    trace_findings found = {calls, skipped};
    trace_reader *read = reader_of(path);
    FILE *file = read ? open_unpacked(path) : NULL;
    if (!file) return refuse(error, "%s cannot be read", path);
    bool ok = read(file, &found, error);
    if (ferror(file)) ok = refuse(error, "it is damaged or cut short");
    fclose(file);
    return ok ? take_problems(path, &found, operation, requests, error)
              : fail_in(error, "%s: ", path);
}
