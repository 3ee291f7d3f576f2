#include "tuner/cli/repeats.h"

#include "tuner/report/summary.h"

void repeats_take(repeats *repeats, request_list *requests, problem_form form) {
    json_auto_t *seen = json_object();
    int kept = 0;
    for (int i = 0; i < requests->count; i++) {
        const problem_words words = problem_text(&requests->items[i].problem, form);
        if (json_object_get(seen, words.text)) {
            LIST_ADD(repeats->rows, (repeat){requests->items[i], kept});
        } else {
            json_object_set_new_nocheck(seen, words.text, json_true());
            requests->items[kept++] = requests->items[i];
        }
    }
    requests->count = kept;
    repeats->results = json_object();
}

void repeats_free(repeats *repeats) {
    free(repeats->rows.items);
    json_decref(repeats->results);
}

void repeats_hear(repeats *repeats, json_t *result) {
    if (repeats->rows.count > 0) json_object_set(repeats->results, get_text(result, "key"), result);
    repeats->ended++;
}

static json_t *copy_for(const request *request, const json_t *original) {
    json_t *copy = json_deep_copy(original);
    json_t *trials = json_object_get(copy, "trials");
    json_object_update_new(copy, summary_of_request(request));
    put_text(copy, "same_as", get_text(original, *get_text(original, "name") ? "name" : "key"));
    put_real(copy, "elapsed_s", 0);
    put_integer(copy, "resumed", 0);
    FOR_MEMBERS(outcome, count, trials) json_integer_set(count, 0);
    return copy;
}

json_t *repeats_next(repeats *repeats, bool last) {
    while (repeats->reported < repeats->rows.count) {
        const repeat *row = &repeats->rows.items[repeats->reported];
        const json_t *original = json_object_get(
            repeats->results, problem_text(&row->request.problem, PROBLEM_KEY).text);
        if (!last && (!original || row->after > repeats->ended)) return NULL;
        repeats->reported++;
        if (original) return copy_for(&row->request, original);
    }
    return NULL;
}
