#include "runtime/torch/description.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Of tune_route_flag, in order. */
static const char *const flag_names[] = {"tf32",
                                         "tf32",
                                         "f32x3",
                                         "fft",
                                         "deterministic",
                                         "cudnn_off",
                                         "cudnn_benchmark",
                                         "cudnn_deterministic",
                                         "cublaslt",
                                         "f16_accumulation",
                                         "full_f16_reduction",
                                         "full_bf16_reduction",
                                         "backward"};

/* As in "aten::addmm(1,2,2c) tf32": the rank of each tensor, with a c if it is copied. */
static void write_form(const translation *t, char form[256]) {
    char *end = form + sprintf(form, "%s", t->array_operator->name), joint = '(';
    for (const operand *x = t->operands; x < t->operands + t->operand_count; x++) {
        if (x->kind != TUNE_OPERAND_TENSOR) continue;
        const bool is_copied = t->route.copies >> x->number & 1 || t->route.addend == x->number;
        end += sprintf(end, "%c%d%s", joint, x->rank, is_copied ? "c" : "");
        joint = ',';
    }
    end += sprintf(end, joint == ',' ? ")" : "()");
    for (int i = 0; i < COUNT_OF(flag_names); i++)
        if ((t->flags & t->array_operator->flags) >> i & 1)
            end += sprintf(end, " %s", flag_names[i]);
}

description describe(const translation *t) {
    description made = {.volume = 1};
    write_form(t, made.form);
    if (t->refusal) return made;
    made.key = problem_text(&t->problem, PROBLEM_KEY);
    for (const field *each = t->problem.fields; each < t->problem.fields + t->problem.count; each++)
        if (each->role == FIELD_SIZE && each->high > 0) made.volume *= (double)each->high;
    return made;
}

/* No text here needs escaping: tune_router_open has checked the only one from outside. */
char *describe_in_json(const translation *t, const char *pytorch, const char *fingerprint,
                       const int64_t *words, size_t count) {
    const description described = describe(t);
    char *text = NULL, volume[NUMBER_SIZE];
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out) return NULL;
    format_real(described.volume, volume);
    fprintf(
        out,
        "{\"operator\":\"%s\",\"pytorch\":\"%s\",\"form\":\"%s\",\"key\":\"%s\",\"volume\":\"%s\","
        "\"refusal\":\"%s\",\"fingerprint\":\"%s\",\"words\":[",
        t->array_operator->name, pytorch, described.form, described.key.text, volume,
        t->refusal ? t->refusal : "", fingerprint);
    for (size_t i = 0; i < count; i++) fprintf(out, "%s%" PRId64, i ? "," : "", words[i]);
    fputs("]}", out);
    const bool failed = ferror(out);
    if (fclose(out) == 0 && !failed) return text;
    free(text);
    return NULL;
}
