/* `tune doctor`: what this machine has, and what to do about anything that it lacks. */
#include "tuner/base/toolkit.h"
#include "tuner/cli/commands.h"
#include "tuner/codegen/cache.h"
#include "tuner/codegen/compiler.h"
#include "tuner/measure/device.h"
#include "tuner/vendor/library.h"

#include <stdio.h>
#include <string.h>

typedef struct examination {
    const arguments *arguments;
    int ordinal;
    device device; /* has a stream once the GPU has passed */
} examination;

/* Each leaves what it found, or what is wrong, in the error's message. */
typedef bool probe(examination *examination, error *finding);

#define found(finding, ...) (error_set((finding), TUNE_OK, __VA_ARGS__), true)

static bool probe_driver(examination *examination, error *finding) {
    int version;
    (void)examination;
    return driver_load(finding) && CU(finding, cuDriverGetVersion, &version) &&
           found(finding, "for CUDA %d.%d", version / 1000, version % 1000 / 10);
}

static bool probe_gpu(examination *examination, error *finding) {
    const gpu *gpu = &examination->device.gpu;
    size_t available, total;
    return device_open(&examination->device, examination->ordinal, finding) &&
           CU(finding, cuMemGetInfo, &available, &total) &&
           found(finding, "%s, %s, %d multiprocessors, %.1f of %.1f GB free", gpu->model.name,
                 gpu->arch, gpu->model.multiprocessors, 1e-9 * (double)available,
                 1e-9 * (double)total);
}

/* With a GPU, it also shows that the driver accepts what this NVRTC makes. */
static bool probe_nvrtc(examination *examination, error *finding) {
    static const char source[] = "extern \"C\" __global__ void nothing() {}";
    const bool has_gpu = examination->device.stream;
    const char *arch = has_gpu ? examination->device.gpu.arch : "sm_75";
    if (!compiler_supports(arch, finding)) return false;
    auto_message request = message_create();
    json_object_set_new(request.body, "recipe", json_pack("{ss}", "arch", arch));
    message_attach(&request, request.body, "source", source, sizeof source - 1);
    auto_message reply = compiler_run(&request);
    const void *cubin = message_part(&reply, reply.body, "cubin", NULL);
    CUmodule module;
    const bool ok = (cubin || fail(finding, TUNE_NO_DRIVER, "it cannot compile: %s",
                                   get_text(reply.body, "log"))) &&
                    (!has_gpu || CU(finding, cuModuleLoadData, &module, cubin) ||
                     fail_in(finding, "the driver is too old for this toolkit; update it: "));
    return ok && found(finding, "%s, compiles for %s", compiler_version(finding), arch);
}

static bool probe_vendors(examination *examination, error *finding) {
    if (!examination->device.stream)
        return fail(finding, TUNE_NO_DRIVER, "cannot be checked without a GPU");
    error all = {0};
    for (int i = 0; operations[i]; i++) {
        char version[WORD_SIZE];
        const vendor_library *vendor = op_of(operations[i])->vendor;
        if (!vendor) continue;
        if (!vendor->load(version, finding)) return false;
        if (!strstr(all.message, version)) error_append(&all, "%s%s", i ? ", " : "", version);
    }
    return found(finding, "%s", all.message);
}

static bool report_path(char *path, const char *otherwise, error *finding) {
    error_set(finding, path ? TUNE_OK : TUNE_MISS, "%s", path ? path : otherwise);
    free(path);
    return finding->status == TUNE_OK;
}

static bool probe_nvdisasm(examination *examination, error *finding) {
    (void)examination;
    return report_path(toolkit_program("nvdisasm"),
                       "only `tune export` needs it: pip install nvidia-cuda-nvdisasm", finding);
}

static bool probe_cache(examination *examination, error *finding) {
    (void)examination;
    return report_path(cache_folder(), "every run compiles afresh; set TUNE_CACHE to a folder",
                       finding);
}

static bool probe_database(examination *examination, error *finding) {
    database db;
    int64_t winners = 0;
    const bool ok = database_open(&db, flag_text(examination->arguments, "db"), finding) &&
                    database_integer(&winners, &db, finding, "SELECT count(*) FROM winners", "") &&
                    database_check_writable(&db, finding) &&
                    found(finding, "%s, %s%d winners", db.path,
                          db.connection ? "" : "not yet created, ", (int)winners);
    database_close(&db);
    return ok;
}

bool run_doctor(const arguments *arguments, error *error) {
    static const struct {
        const char *name;
        probe *run;
        bool needed;
    } probes[] = {{"driver", probe_driver, true},      {"gpu", probe_gpu, true},
                  {"nvrtc", probe_nvrtc, true},        {"vendor", probe_vendors, true},
                  {"nvdisasm", probe_nvdisasm, false}, {"cache", probe_cache, false},
                  {"database", probe_database, true}};
    examination examination = {.arguments = arguments};
    if (!flag_device(arguments, &examination.ordinal, error)) return false;
    *error = (struct error){0};
    for (int i = 0; i < COUNT_OF(probes); i++) {
        struct error finding;
        const bool ok = probes[i].run(&examination, &finding);
        if (flag_text(arguments, "json")) {
            json_print(json_pack("{ss sb so}", "check", probes[i].name, "ok", (int)ok, "detail",
                                 json_text(finding.message)));
        } else {
            printf("%-9s %-8s %s\n", probes[i].name,
                   ok                 ? "ok"
                   : probes[i].needed ? "PROBLEM"
                                      : "missing",
                   finding.message);
        }
        if (!ok && probes[i].needed && error->status == TUNE_OK)
            error->status = finding.status == TUNE_BAD_DATABASE ? finding.status : TUNE_NO_DRIVER;
    }
    return error->status == TUNE_OK;
}
