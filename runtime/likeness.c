#include "runtime/likeness.h"

#include <math.h>
#include <string.h>

static bool field_serves(const field *tuned, const field *wanted) {
    if (tuned->role == FIELD_ARGUMENT) return true;
    if (!wanted || wanted->type != tuned->type) return false;
    if (tuned->role == FIELD_CLASS) return wanted->low >= tuned->low;
    return wanted->low >= tuned->low && wanted->high <= tuned->high &&
           strcmp(wanted->word, tuned->word) == 0;
}

bool problem_serves(const problem *tuned, const problem *wanted) {
    if (strcmp(tuned->name, wanted->name) != 0 || tuned->for_energy != wanted->for_energy)
        return false;
    for (int i = 0; i < wanted->count; i++)
        if (!problem_field(tuned, wanted->fields[i].name)) return false;
    for (int i = 0; i < tuned->count; i++)
        if (!field_serves(&tuned->fields[i], problem_field(wanted, tuned->fields[i].name)))
            return false;
    return true;
}

static uint32_t hash_of(const char *text, int64_t number) {
    uint32_t hash = (uint32_t)number;
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 0x01000193;
    return hash;
}

static float logarithm(int64_t size) { return (float)log2(fmax((double)size, 0.5)); }

sketch problem_sketch(const problem *problem) {
    sketch made = {0};
    for (const field *each = problem->fields; each < problem->fields + problem->count; each++) {
        if (each->role == FIELD_ARGUMENT) continue;
        const bool is_size = each->role == FIELD_SIZE;
        made.fields[made.count++] = (struct sketched_field){
            hash_of(each->name, 0), is_size ? 0 : hash_of(each->word, each->low),
            is_size ? logarithm(each->low) : 0, is_size ? logarithm(each->high) : 0};
    }
    return made;
}

/* Problems of one operation nearly always have a field in the same place. */
static const struct sketched_field *counterpart(const sketch *a, int index, const sketch *b) {
    if (index < b->count && b->fields[index].name == a->fields[index].name)
        return &b->fields[index];
    for (int i = 0; i < b->count; i++)
        if (b->fields[i].name == a->fields[index].name) return &b->fields[i];
    return NULL;
}

double sketch_distance(const sketch *a, const sketch *b) {
    double distance = 0;
    for (int i = 0; i < a->count; i++) {
        const struct sketched_field *ours = &a->fields[i], *theirs = counterpart(a, i, b);
        if (!theirs || ours->value != theirs->value) {
            distance += 1;
        } else {
            const double low = ours->low - theirs->low, high = ours->high - theirs->high;
            distance += (low * low + high * high) / 2;
        }
    }
    return distance;
}

double problem_distance(const problem *a, const problem *b) {
    const sketch first = problem_sketch(a), second = problem_sketch(b);
    return sketch_distance(&first, &second);
}
