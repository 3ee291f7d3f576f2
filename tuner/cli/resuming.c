#include "tuner/cli/resuming.h"

#include "runtime/winners/lookup.h"

#include <stdio.h>

digest digest_of_command(const arguments *arguments, const request_list *requests) {
    static const char *const incidental[] = {"device", "jobs", "json", "db", "no-resume", "shapes"};
    json_auto_t *flags = json_copy(arguments->flags);
    digest digest = {0};
    gpu_model gpu = {0};
    int device = 0;
    error no_gpu;
    if (flag_device(arguments, &device, &no_gpu) && gpu_model_of(device, &gpu, &no_gpu))
        digest_add_text(&digest, gpu.name);
    for (int i = 0; i < COUNT_OF(incidental); i++) json_object_del(flags, incidental[i]);
    for (int i = 0; i < requests->count; i++) {
        digest_add_text(&digest, problem_text(&requests->items[i].problem, PROBLEM_FULL).text);
    }
    FOR_MEMBERS(name, value, flags) {
        digest_add_text(&digest, name);
        digest_add_text(&digest, json_string_value(value));
    }
    return digest;
}

bool skip_finished(const ledger *ledger, request_list *requests, console *console, error *error) {
    json_auto_t *finished = ledger_read(ledger, error);
    const int all = requests->count;
    if (!finished) return false;
    requests->count = 0;
    for (int i = 0; i < all; i++) {
        const problem_words key = problem_text(&requests->items[i].problem, PROBLEM_KEY);
        json_t *result = json_object_get(finished, key.text);
        if (result) console_add(console, json_incref(result), NULL);
        if (!result) requests->items[requests->count++] = requests->items[i];
        json_object_del(finished, key.text);
    }
    if (requests->count < all)
        fprintf(stderr,
                "An earlier run of this command finished %d of its %d problems; --no-resume tunes "
                "them again\n",
                all - requests->count, all);
    return true;
}
