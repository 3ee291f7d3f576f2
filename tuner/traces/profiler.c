/* PyTorch's profiler traces. Each event becomes a call's words, which the hooks' own translators
 * read. A trace may be huge, so its events are parsed one at a time. */
#include "runtime/torch/translation.h"
#include "tuner/traces/findings.h"

#include <ctype.h>
#include <math.h>

typedef struct words {
    size_t count;
    int64_t at[TUNE_MOST_WORDS];
} words;

static void add(words *words, int64_t word) { words->at[words->count++] = word; }

static tune_dtype type_in_trace(const char *name) {
    static const word_choice names[] = {{"float", TUNE_F32},
                                        {"c10::Half", TUNE_F16},
                                        {"c10::BFloat16", TUNE_BF16},
                                        {"double", TUNE_F64},
                                        {"c10::Float8_e4m3fn", TUNE_E4M3},
                                        {"signed char", TUNE_I8},
                                        {"int", TUNE_I32},
                                        {"c10::complex<float>", TUNE_C64},
                                        {"c10::complex<double>", TUNE_C128},
                                        {0}};
    const word_choice *each = names;
    while (each->word && strcmp(each->word, name) != 0) each++;
    return each->word ? (tune_dtype)each->code : TUNE_AUTO;
}

/* Numbers are read as reals, since some events have ids of 64 unsigned bits. */
static int64_t whole_at(const json_t *array, size_t i) {
    return (int64_t)fmax(fmin(json_number_value(json_array_get(array, i)), 0x1p62), -1);
}

static void add_tensor(words *words, const char *type, const json_t *shape, const json_t *strides) {
    const size_t rank = json_array_size(shape);
    add(words, rank <= TUNE_MOST_RANK ? TUNE_OPERAND_TENSOR : TUNE_OPERAND_OTHER);
    if (rank > TUNE_MOST_RANK) return;
    add(words, type_in_trace(type));
    add(words, FULL_ALIGNMENT);
    add(words, (int64_t)rank);
    for (size_t i = 0; i < rank; i++) add(words, whole_at(shape, i));
    for (size_t i = 0; i < rank; i++) add(words, whole_at(strides, i));
}

static int64_t whole_in(const char *text) { return *text == 'T' ? 1 : strtoll(text, NULL, 10); }

/* A value is as Python would print it: 1, 0.5, True or [1, 2]. */
static void add_value(words *words, const char *text) {
    if (*text != '[') {
        const bool is_real = strchr(text, '.');
        add(words, !*text ? TUNE_OPERAND_NONE : is_real ? TUNE_OPERAND_REAL : TUNE_OPERAND_INTEGER);
        if (*text) add(words, is_real ? tune_real_class(strtod(text, NULL)) : whole_in(text));
        return;
    }
    add(words, TUNE_OPERAND_LIST);
    int64_t *length = &words->at[words->count];
    add(words, 0);
    FOR_PIECES(piece, text, "[], ") {
        if (!*piece || *length == TUNE_MOST_RANK) continue;
        add(words, whole_in(piece));
        ++*length;
    }
}

static const char *text_at(const json_t *array, size_t i) {
    const char *text = json_string_value(json_array_get(array, i));
    return text ? text : "";
}

/* A trace does not hold PyTorch's switches, so they are taken at their defaults. `mask` replaces
 * the last argument. */
static void add_call(trace_findings *found, int64_t number, const json_t *args, const char *mask) {
    const json_t *types = json_object_get(args, "Input type"),
                 *values = json_object_get(args, "Concrete Inputs");
    const size_t count = json_array_size(types);
    words words = {TUNE_HEAD_WORDS, {number, 0, TUNE_FLAG_TF32_CONVOLUTIONS}};
    for (size_t i = 0; i < count && i < TUNE_MOST_OPERANDS; i++) {
        const char *type = text_at(types, i);
        if (!*type || strncmp(type, "Scalar", strlen("Scalar")) == 0) {
            add_value(&words, mask && i + 1 == count ? mask : text_at(values, i));
        } else {
            add_tensor(&words, type, json_array_get(json_object_get(args, "Input Dims"), i),
                       json_array_get(json_object_get(args, "Input Strides"), i));
        }
    }
    translation t;
    error damage;
    const char *refusal =
        translate(words.at, words.count, &t, &damage) ? t.refusal : damage.message;
    auto_free char *reason =
        refusal ? formatted("%s: %s", tune_route_operator((size_t)number), refusal) : NULL;
    const call call = translation_call(&t);
    if (reason) findings_skip(found, reason);
    if (!reason) findings_add(found, &call, &t.problem);
}

static bool take_event(const json_t *event, trace_findings *found, error *error) {
    const json_t *args = json_object_get(event, "args"),
                 *values = json_object_get(args, "Concrete Inputs");
    const char *name = get_text(event, "name"), *known;
    size_t number = 0;
    while ((known = tune_route_operator(number)) && strcmp(known, name) != 0) number++;
    if (!known || strncmp(name, "aten::", strlen("aten::")) != 0) return true;
    if (!json_object_get(args, "Input Dims"))
        return refuse(error, "it has no shapes; profile with record_shapes=True");
    if (!json_object_get(args, "Input Strides"))
        return refuse(error,
                      "it has no strides, which give the layouts; profile with a later PyTorch");
    if (!strstr(name, "_backward")) {
        add_call(found, (int64_t)number, args, NULL);
        return true;
    }
    /* As in the hooks, the input's gradient is one call, and the others are another. */
    const char *mask = text_at(values, json_array_size(values) - 1), *rest = strchrnul(mask, ',');
    auto_free char *others = formatted("[False%s", rest);
    if (strncmp(mask, "[True", strlen("[True")) == 0)
        add_call(found, (int64_t)number, args, "[True, False, False]");
    if (strstr(rest, "True")) add_call(found, (int64_t)number, args, others);
    return true;
}

static int next_mark(FILE *file) {
    int letter;
    while ((letter = getc(file)) != EOF && (isspace(letter) || letter > '~')) continue;
    return letter;
}

/* The events are the whole file, or its member traceEvents. */
static bool find_events(FILE *file) {
    static const char key[] = "\"traceEvents\":[";
    int letter = next_mark(file);
    if (letter == '[') return true;
    for (size_t matched = 0; letter != EOF; letter = next_mark(file)) {
        matched = letter == key[matched] ? matched + 1 : letter == *key;
        if (!key[matched]) return true;
    }
    return false;
}

bool profiler_trace_read(FILE *file, trace_findings *found, error *error) {
    if (!find_events(file))
        return refuse(error, "this JSON has no traceEvents, so it is no profiler trace");
    for (int letter; (letter = next_mark(file)) != ']';) {
        json_error_t reason;
        if (letter == ',') continue;
        if (letter == EOF || ungetc(letter, file) == EOF) return refuse(error, "it is cut short");
        json_auto_t *event =
            json_loadf(file, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &reason);
        if (!event) return refuse(error, "an event is damaged: %s", reason.text);
        if (!take_event(event, found, error)) return false;
    }
    return true;
}
