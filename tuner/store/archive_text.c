#include "tuner/store/archive_text.h"

#include "db/verdicts.h"
#include "tuner/base/files.h"

#include <errno.h>

/* Version 2 adds energies, verdicts and programs. A text that needs none says 1, for release 0.1.
 */
enum { ARCHIVE_VERSION = 2 };

static bool write_record(void *out, json_t *record, error *error) {
    auto_free char *line = json_dumps(record, JSON_COMPACT);
    return fprintf(out, "%s\n", line) > 0 ||
           fail(error, TUNE_SYSTEM_ERROR, "cannot write the text: %s", strerror(errno));
}

bool archive_write_text(database *db, const char *key, FILE *out, error *error) {
    bool has_tables;
    int64_t has_rows = 0;
    if (!database_has_verdicts(db, &has_tables, error) ||
        (has_tables && !database_integer(&has_rows, db, error,
                                         "SELECT EXISTS (SELECT 1 FROM verdicts) OR EXISTS (SELECT "
                                         "1 FROM programs) OR EXISTS (SELECT 1 FROM energies)",
                                         "")))
        return false;
    fprintf(out, "{\"tune_database\":%d}\n", has_rows ? ARCHIVE_VERSION : 1);
    if (!archive_each(db, key, NULL, write_record, out, error)) return false;
    fputs("{\"end\":true}\n", out);
    return true;
}

typedef struct reading {
    record_taker *take;
    void *context;
    int line;
    bool ended; /* the last record so far closes a text */
} reading;

/* Several texts may follow one another in a file. */
static bool read_line(reading *reading, const char *line, error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    json_error_t reason;
    if (++reading->line > 1 && !*line) return true;
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    json_auto_t *record = json_loads(line, JSON_ALLOW_NUL, &reason);
    const int64_t version = get_integer(record, "tune_database");
    if (reading->line == 1 && version < 1)
        return refuse(error, "this is not from `tune db export`");
    if (version > ARCHIVE_VERSION) return refuse(error, "this is from a later release of tune");
    if (!json_is_object(record)) return refuse(error, "expected a record: %s", reason.text);
    reading->ended = get_flag(record, "end");
    return version || reading->ended || reading->take(reading->context, record, error);
}

static bool read_lines(FILE *file, reading *reading, error *error) {
    auto_free char *buffer = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&buffer, &room, file)) > 0;) {
        while (length > 0 && strchr("\r\n", buffer[length - 1])) buffer[--length] = '\0';
        for (char *rest = buffer; rest;)
            if (!read_line(reading, strsep(&rest, "\r"), error)) return false;
    }
    if (!feof(file)) return refuse(error, "%s", strerror(errno));
    if (reading->line == 0) return read_line(reading, "", error);
    return reading->ended || refuse(error, "the file is cut short");
}

bool archive_read_text(const char *path, record_taker *take, void *context, error *error) {
    reading reading = {.take = take, .context = context};
    FILE *file = file_open_text(path, SIZE_MAX, error);
    if (!file) return false;
    const bool ok = read_lines(file, &reading, error);
    fclose(file);
    return ok || fail_in(error, "%s:%d: ", path, reading.line);
}
