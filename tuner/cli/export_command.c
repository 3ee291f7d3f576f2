/* `tune export`: a kernel's CUDA, PTX, cubin, SASS and plan, and a program to profile it. */
#include "tuner/base/output.h"
#include "tuner/cli/choice.h"
#include "tuner/cli/commands.h"
#include "tuner/codegen/disassembly.h"
#include "tuner/export/plan_json.h"
#include "tuner/export/profiling.h"
#include "tuner/report/summary.h"
#include "tuner/space/config.h"

#include <string.h>

typedef struct folder {
    const char *path;
    json_t *files; /* that have been written */
} folder;

static bool write_bytes(folder *folder, const char *name, const void *data, size_t bytes,
                        error *error) {
    auto_free char *path = formatted("%s/%s", folder->path, name);
    const bool ok = data && file_write(path, data, bytes, error);
    if (!data) file_remove(path); /* one left from an earlier export would pass for this kernel's */
    json_array_append_new(folder->files, json_text(path));
    return ok;
}

/* Frees the text, which is NULL after a failure. */
static bool write_made(folder *folder, const char *name, char *text, error *error) {
    const bool ok = write_bytes(folder, name, text, text ? strlen(text) : 0, error);
    free(text);
    return ok;
}

static char *plan_document(const candidate *candidate, json_t *summary) {
    json_auto_t *document = json_copy(summary);
    json_object_set(document, "compiler", candidate->recipe);
    json_object_set(document, "kernels", candidate->kernels);
    json_object_update_new(document, plan_to_json(candidate->plan));
    char *dumped = json_dumps(document, JSON_INDENT(2)), *text = formatted("%s\n", dumped);
    free(dumped);
    return text;
}

static bool write_profiler(folder *folder, target *target, const gpu *gpu, const problem *problem,
                           const candidate *located, error *error) {
    profiler profiler;
    const bool ok =
        profiler_write(target->space, problem, gpu, located, &profiler, error) &&
        write_bytes(folder, "profile.c", profiler.main.data, profiler.main.length, error) &&
        write_bytes(folder, "launcher.c", profiler.source.data, profiler.source.length, error) &&
        write_bytes(folder, "launcher.h", profiler.header.data, profiler.header.length, error);
    profiler_free(&profiler);
    return ok;
}

static bool write_sass(folder *folder, const candidate *plain, const candidate *located,
                       error *error) {
    const bool first = write_made(folder, "kernel.sass", disassemble(plain, error), error);
    return write_made(folder, "kernel.annotated.sass", first ? disassemble(located, error) : NULL,
                      error) ||
           fail_in(error, "all but the SASS is in %s: ", folder->path);
}

static bool export(const arguments *arguments, target *target, const gpu *gpu, const choice *choice,
                   error *error) {
    const candidate *plain = choice->candidate;
    const problem *problem = &target->requests.items[0].problem;
    folder folder = {flag_text(arguments, "out") ? flag_text(arguments, "out") : "kernel",
                     json_array()};
    json_auto_t *summary =
        json_pack("{ss so so ss}", "op", problem->name, "problem", problem_to_json(problem),
                  "config", config_to_json(plain->config), "origin", choice->origin);
    candidate *located = candidate_with_option(plain, "--generate-line-info");
    const bool ok =
        build_candidate(arguments, located, error) &&
        write_bytes(&folder, "kernel.cu", plain->source.code.data, plain->source.code.length,
                    error) &&
        write_bytes(&folder, "kernel.ptx", plain->ptx, strlen(plain->ptx), error) &&
        write_bytes(&folder, "kernel.cubin", plain->cubin.data, plain->cubin.length, error) &&
        write_made(&folder, "plan.json", plan_document(plain, summary), error) &&
        write_profiler(&folder, target, gpu, problem, located, error) &&
        write_sass(&folder, plain, located, error);
    json_object_set_new(summary, "files", folder.files);
    if (ok && flag_text(arguments, "json")) {
        json_print(json_incref(summary));
    } else if (ok) {
        printf("%s for %s: %s\nWrote its CUDA, PTX, cubin, SASS and plan to %s, where profile.c "
               "runs it under ncu\n",
               choice_title(choice), get_text(plain->recipe, "arch"), plain->config, folder.path);
    }
    candidate_free(located);
    return ok;
}

bool run_export(const arguments *arguments, target *target, error *error) {
    static const char *const formats[] = {"files", "c", NULL};
    int as_c = 0;
    if (!flag_choice(arguments, "format", formats, &as_c, error)) return false;
    if (as_c) return run_export_c(arguments, target, error);
    if (target->requests.count != 1)
        return refuse(
            error,
            "name an operation and one problem, as in `tune export gemm`; or use --format c");
    gpu gpu;
    choice choice = {0};
    const bool ok =
        target_gpu(arguments, target, &gpu, error) &&
        choose_candidate(arguments, target, &gpu, flag_text(arguments, "config"), &choice, error) &&
        export(arguments, target, &gpu, &choice, error);
    candidate_free(choice.candidate);
    return ok;
}
