#include "tuner/codegen/disassembly.h"

#include "tuner/base/files.h"
#include "tuner/base/output.h"
#include "tuner/base/process.h"
#include "tuner/base/toolkit.h"
#include "tuner/codegen/cache.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool run_in(const char *folder, const message *request, text *sass, error *error) {
    size_t bytes;
    const void *cubin = message_part(request, request->body, "cubin", &bytes);
    auto_free char *input = formatted("%s/kernel.cubin", folder),
                   *output = formatted("%s/kernel.sass", folder);
    char *const words[] = {(char *)get_text(request->body, "program"), "--print-code",
                           "--print-line-info", input, NULL};
    const bool ok = file_write(input, cubin, bytes, error) && program_run(words, output, error) &&
                    file_read(output, 16 * (size_t)MAX_SOURCE_BYTES, sass, error);
    unlink(input);
    unlink(output);
    return ok;
}

static message run_nvdisasm(const message *request) {
    const char *temporary = getenv("TMPDIR");
    auto_free char *folder =
        formatted("%s/tune-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    message reply = message_create();
    auto_text sass = {0};
    error error;
    if ((mkdtemp(folder) || fail(&error, TUNE_SYSTEM_ERROR, "%s: %s", folder, strerror(errno))) &&
        run_in(folder, request, &sass, &error)) {
        message_attach(&reply, reply.body, "sass", sass.data, sass.length);
    } else {
        put_text(reply.body, "log", error.message);
    }
    rmdir(folder);
    return reply;
}

/* nvdisasm marks a change of place with: //## File "kernel.cu", line 12 */
static char *with_source(const char *sass, const char *source) {
    static const char mark[] = SOURCE_NAME "\", line ";
    auto_free LIST(const char *) lines = {0};
    for (const char *line = source; *line; line += *line == '\n') {
        LIST_ADD(lines, line);
        line += strcspn(line, "\n");
    }
    text out = {0};
    for (size_t length; *sass; sass += length) {
        length = strcspn(sass, "\n");
        length += sass[length] == '\n';
        const char *found = memmem(sass, length, mark, strlen(mark));
        const long number = found ? strtol(found + strlen(mark), NULL, 10) : 0;
        if (number >= 1 && number <= lines.count) {
            const char *line = lines.items[number - 1] + strspn(lines.items[number - 1], " \t");
            text_add(&out, "// %ld: %.*s\n", number, (int)strcspn(line, "\n"), line);
        } else {
            text_add_bytes(&out, sass, length);
        }
    }
    return text_take(&out);
}

char *disassemble(const candidate *candidate, error *error) {
    auto_free char *program = toolkit_program("nvdisasm");
    struct stat file;
    if (!program || stat(program, &file) != 0) {
        error_set(error, TUNE_NO_DRIVER,
                  "SASS needs nvdisasm, which comes with the CUDA toolkit and with `pip install "
                  "nvidia-cuda-nvdisasm`");
        return NULL;
    }
    auto_message request = message_create();
    json_object_set_new(request.body, "program", json_string_nocheck(program));
    message_attach(&request, request.body, "cubin", candidate->cubin.data, candidate->cubin.length);
    auto_free char *version = formatted("nvdisasm of %lld bytes", (long long)file.st_size);
    auto_message reply = cache_answer(&request, version, run_nvdisasm);
    const char *plain = message_part(&reply, reply.body, "sass", NULL);
    if (!plain) error_set(error, TUNE_SYSTEM_ERROR, "%s", get_text(reply.body, "log"));
    return plain ? with_source(plain, candidate->source.code.data) : NULL;
}
