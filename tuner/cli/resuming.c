#include "tuner/cli/resuming.h"

#include "runtime/winners/lookup.h"

#include <stdio.h>

digest digest_of_command(const arguments *arguments, const request_list *requests) {
    static const char *const incidental[] = {"device", "jobs", "json", "db", "no-resume", "shapes"};
    json_t *flags = json_copy(arguments->flags);
    digest digest = {0};
    gpu_model gpu = {0};
    int device = 0;
    error no_gpu;
    if (flag_device(arguments, &device, &no_gpu) && gpu_model_of(device, &gpu, &no_gpu))
        digest_add_text(&digest, gpu.name);
    for (int i = 0; i < COUNT_OF(incidental); i++) json_object_del(flags, incidental[i]);
    const char *name;
    const json_t *value;
    for (int i = 0; i < requests->count; i++) {
        char full[PROBLEM_TEXT_SIZE];
        problem_format(&requests->items[i].problem, PROBLEM_FULL, full);
        digest_add_text(&digest, full);
    }
    json_object_foreach(flags, name, value) {
        digest_add_text(&digest, name);
        digest_add_text(&digest, json_string_value(value));
    }
    json_decref(flags);
    return digest;
}

bool skip_finished(const ledger *ledger, request_list *requests, console *console, error *error) {
    json_t *finished = ledger_read(ledger, error);
    const int all = requests->count;
    if (!finished) return false;
    requests->count = 0;
    for (int i = 0; i < all; i++) {
        char key[PROBLEM_TEXT_SIZE];
        problem_format(&requests->items[i].problem, PROBLEM_KEY, key);
        json_t *result = json_object_get(finished, key);
        if (result) console_add(console, json_incref(result), NULL);
        if (!result) requests->items[requests->count++] = requests->items[i];
        json_object_del(finished, key);
    }
    if (requests->count < all)
        fprintf(stderr,
                "An earlier run of this command finished %d of its %d problems; --no-resume tunes "
                "them again\n",
                all - requests->count, all);
    json_decref(finished);
    return true;
}
