#include "tuner/codegen/compiler.h"

#include "tuner/base/files.h"
#include "tuner/base/toolkit.h"
#include "tuner/codegen/template.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <string.h>
#include <sys/stat.h>

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(nvrtcVersion)                                                                                \
    X(nvrtcGetErrorString)                                                                         \
    X(nvrtcGetNumSupportedArchs)                                                                   \
    X(nvrtcGetSupportedArchs)                                                                      \
    X(nvrtcCreateProgram)                                                                          \
    X(nvrtcDestroyProgram)                                                                         \
    X(nvrtcAddNameExpression)                                                                      \
    X(nvrtcCompileProgram)                                                                         \
    X(nvrtcGetLoweredName)                                                                         \
    X(nvrtcGetProgramLogSize)                                                                      \
    X(nvrtcGetProgramLog)                                                                          \
    X(nvrtcGetCUBINSize)                                                                           \
    X(nvrtcGetCUBIN)                                                                               \
    X(nvrtcGetPTXSize)                                                                             \
    X(nvrtcGetPTX)

typedef struct nvrtc_api {
    NVRTC_FUNCTIONS(DECLARE_FUNCTION)
} nvrtc_api;

static nvrtc_api api;
static int major, minor;
static char version[64];

static bool check(nvrtcResult result, const char *call, error *error) {
    return result == NVRTC_SUCCESS ||
           fail(error, TUNE_CUDA_ERROR, "%s: %s", call, api.nvrtcGetErrorString(result));
}

#define RTC(error, function, ...) check(api.function(__VA_ARGS__), #function, (error))

/* NVRTC asks the loader for this by name, which fails unless the toolkit is on the loader's path or
 * it is loaded already. If it is missing here too, compiling says so. */
static void load_builtins_beside(const char *nvrtc) {
    auto_free char *name = formatted("libnvrtc-builtins.so.%d.%d", major, minor),
                   *path = path_beside(nvrtc, name);
    dlopen(path, RTLD_LAZY);
}

const char *compiler_version(error *error) {
#define API_SYMBOL(name) SYMBOL_OF(nvrtc_api, name)
    static const symbol symbols[] = { NVRTC_FUNCTIONS(API_SYMBOL) };
    static const toolkit_library nvrtc = {
        "NVRTC", {"libnvrtc.so.13", "libnvrtc.so.12"}, symbols, COUNT_OF(symbols)};
    if (*version) return version;
    if (!toolkit_load(&nvrtc, &api, error) || !RTC(error, nvrtcVersion, &major, &minor))
        return NULL;
    /* NVRTC does not report its patch level, so the library's size stands in. */
    Dl_info library;
    struct stat file;
    const bool found =
        dladdr(*(void **)&api.nvrtcVersion, &library) && stat(library.dli_fname, &file) == 0;
    if (found) load_builtins_beside(library.dli_fname);
    snprintf(version, sizeof version, "%d.%d (%lld bytes)", major, minor,
             found ? (long long)file.st_size : 0);
    return version;
}

bool compiler_supports(const char *arch, error *error) {
    int count;
    if (!compiler_version(error) || !RTC(error, nvrtcGetNumSupportedArchs, &count)) return false;
    auto_free int *known = allocate((size_t)count, sizeof *known);
    bool ok = RTC(error, nvrtcGetSupportedArchs, known);
    while (count > 0 && known[count - 1] != strtol(arch + strlen("sm_"), NULL, 10)) count--;
    return ok && (count > 0 || fail(error, TUNE_NO_DRIVER,
                                    "NVRTC %d.%d cannot compile for %s: "
                                    "install a later CUDA toolkit",
                                    major, minor, arch));
}

/* ---- Logs ---- */

/* The number that stands before `unit` in the stretch of the log, or 0. */
static int64_t figure_before(const char *start, const char *end, const char *unit) {
    const char *digits = memmem(start, (size_t)(end - start), unit, strlen(unit));
    if (!digits) return 0;
    while (digits > start && digits[-1] >= '0' && digits[-1] <= '9') digits--;
    return strtoll(digits, NULL, 10);
}

json_t *compiler_read_resources(const char *log) {
    static const char opening[] = "Compiling entry function '";
    json_t *kernels = json_object();
    const bool serialised = strstr(log, "instructions are serialized") || strstr(log, "(C7508)");
    for (const char *next, *start = strstr(log, opening); start; start = next) {
        start += strlen(opening);
        next = strstr(start, opening);
        const char *end = next ? next : strchr(start, '\0');
        json_t *kernel = json_object();
        put_integer(kernel, "registers", figure_before(start, end, " registers"));
        put_integer(kernel, "spill_bytes", figure_before(start, end, " bytes spill stores"));
        put_integer(kernel, "shared_bytes", figure_before(start, end, " bytes smem"));
        put_integer(kernel, "barriers", figure_before(start, end, " barriers"));
        put_flag(kernel, "serialised", serialised);
        json_object_setn_new(kernels, start, strcspn(start, "'"), kernel);
    }
    return kernels;
}

/* The first error's line, since later ones mostly follow from it. */
static char *first_error(const char *log, const char *otherwise) {
    for (const char *line = log; *line; line += *line == '\n') {
        const size_t length = strcspn(line, "\n");
        if (memmem(line, length, "error", 5) || memmem(line, length, "fatal", 5))
            return formatted("%.*s", (int)length, line);
        line += length;
    }
    return duplicate_text(otherwise);
}

/* ---- Compiling ---- */

/* NVRTC has no standard library, yet kernels written for nvcc include these as a matter of habit.
 */
static bool create_program(nvrtcProgram *program, const char *source, error *error) {
    static const char *const names[] = {
        "stdint.h", "cstdint",        "stddef.h",   "cstddef", "stdio.h",    "cstdio",
        "stdlib.h", "cstdlib",        "math.h",     "cmath",   "float.h",    "cfloat",
        "limits.h", "climits",        "assert.h",   "cassert", "inttypes.h", "string.h",
        "cuda.h",   "cuda_runtime.h", "cub/cub.cuh"};
    const char *contents[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++)
        contents[i] =
            file_built_in(strstr(names[i], "cub/") ? "templates/common/device_cub.cuh"
                                                   : "templates/common/standard_headers.cuh");
    return RTC(error, nvrtcCreateProgram, program, source, SOURCE_NAME, COUNT_OF(names), contents,
               names);
}

static bool compile(nvrtcProgram program, const json_t *recipe, error *error) {
    FOR_ELEMENTS(each, json_object_get(recipe, "names"))
        if (!RTC(error, nvrtcAddNameExpression, program, json_string_value(each))) return false;

    LIST(char *) options = {0};
    LIST_ADD(options, formatted("--gpu-architecture=%s", get_text(recipe, "arch")));
    LIST_ADD(options, duplicate_text("--ptxas-options=-v"));
    /* NVRTC's own cache starts the driver, and a hit there loses the ptxas log. */
    if (100 * major + minor >= 1209) LIST_ADD(options, duplicate_text("--no-cache"));
    for (int i = 0; i < 2; i++) {
        auto_free char *folder = toolkit_file(i == 0 ? "include" : "include/cccl");
        if (folder) LIST_ADD(options, formatted("--include-path=%s", folder));
    }
    FOR_ELEMENTS(each, json_object_get(recipe, "options"))
        LIST_ADD(options, duplicate_text(json_string_value(each)));
    const bool ok =
        RTC(error, nvrtcCompileProgram, program, options.count, (const char **)options.items);
    for (int i = 0; i < options.count; i++) free(options.items[i]);
    free(options.items);
    return ok;
}

typedef nvrtcResult size_getter(nvrtcProgram, size_t *);
typedef nvrtcResult data_getter(nvrtcProgram, char *);

static bool fetch(nvrtcProgram program, size_getter *size_of, data_getter *get, text *out,
                  error *error) {
    size_t bytes;
    return check(size_of(program, &bytes), "reading NVRTC's output", error) &&
           check(get(program, text_extend(out, bytes)), "reading NVRTC's output", error);
}

static bool collect(nvrtcProgram program, const message *request, message *reply, error *error) {
    json_t *symbols = get_array(reply->body, "symbols");
    FOR_ELEMENTS(name, json_object_get(json_object_get(request->body, "recipe"), "names")) {
        const char *symbol;
        if (!RTC(error, nvrtcGetLoweredName, program, json_string_value(name), &symbol))
            return false;
        json_array_append_new(symbols, json_text(symbol));
    }
    auto_text cubin = {0}, ptx = {0};
    const bool ok =
        fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN, &cubin, error) &&
        (cubin.length > 0 || refuse(error, "with these options NVRTC makes no cubin")) &&
        fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX, &ptx, error);
    if (ok) message_attach(reply, reply->body, "cubin", cubin.data, cubin.length);
    if (ok) message_attach(reply, reply->body, "ptx", ptx.data, ptx.length);
    return ok;
}

message compiler_run(const message *request) {
    message reply = message_create();
    nvrtcProgram program = NULL;
    error error, log_error;
    auto_text log = {0};
    const bool ok =
        create_program(&program, message_part(request, request->body, "source", NULL), &error) &&
        compile(program, json_object_get(request->body, "recipe"), &error) &&
        collect(program, request, &reply, &error);
    const bool logged = program && fetch(program, api.nvrtcGetProgramLogSize,
                                         api.nvrtcGetProgramLog, &log, &log_error);
    if (ok) {
        json_object_set_new(reply.body, "kernels", compiler_read_resources(logged ? log.data : ""));
    } else {
        auto_free char *reason = first_error(logged ? log.data : "", error.message);
        put_text(reply.body, "log", reason);
    }
    if (program) api.nvrtcDestroyProgram(&program);
    return reply;
}
