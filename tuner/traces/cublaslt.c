/* cuBLASLt's log, at CUBLASLT_LOG_LEVEL=2 or above. A product is one line, such as
 *
 *   [time][cublasLt][pid][Trace][cublasLtMatmul] A=0X... Adesc=[type=R_16BF rows=8 cols=4 ld=8]
 * B=... beta=0 ...
 *
 * Its matrices are column-major by default. Read by rows, D = A B is then D' = B' A', so its B is
 * our A. */
#include "tuner/traces/findings.h"

#include "runtime/ops/gemm.h"

typedef struct logged_matrix {
    tune_dtype type;
    int64_t rows, columns, leading, batch, stride, address;
    bool by_rows;
    char operation; /* N, T or C */
} logged_matrix;

/* What follows "name=" in the group of brackets that `group` names, or with NULL in the whole line;
 * or "". */
static const char *value_of(const char *line, const char *group, const char *name) {
    auto_free char *opening = formatted(" %s=[", group ? group : ""), *key = formatted("%s=", name);
    const char *start = group ? strstr(line, opening) : line,
               *end = start ? strchrnul(start, group ? ']' : '\0') : NULL;
    for (const char *found = start; found && (found = strstr(found + 1, key)) && found < end;)
        if (found[-1] == ' ' || found[-1] == '[') return found + strlen(key);
    return "";
}

static bool is_word(const char *value, const char *word) {
    return strncmp(value, word, strlen(word)) == 0 && strchr(" ]\r\n", value[strlen(word)]);
}

/* -1 if it is none of them. */
static int code_of(const char *value, const word_choice *choices) {
    while (choices->word && !is_word(value, choices->word)) choices++;
    return choices->word ? choices->code : -1;
}

static logged_matrix matrix_in(const char *line, char letter) {
    static const word_choice logged_types[] = {{"R_32F", TUNE_F32},      {"R_16F", TUNE_F16},
                                               {"R_16BF", TUNE_BF16},    {"R_64F", TUNE_F64},
                                               {"R_8F_E4M3", TUNE_E4M3}, {"R_8I", TUNE_I8},
                                               {"R_32I", TUNE_I32},      {"C_32F", TUNE_C64},
                                               {"C_64F", TUNE_C128},     {0}};
    const char name[] = {letter, '\0'}, group[] = {letter, 'd', 'e', 's', 'c', '\0'};
    const char *order = value_of(line, group, "order"),
               *batch = value_of(line, group, "batchCount");
    const char *operation =
        letter > 'B' ? "" : value_of(line, "computeDesc", letter == 'A' ? "transa" : "transb");
    const bool by_rows = is_word(order, "ORDER_ROW"),
               is_tiled = *order && !by_rows && !is_word(order, "ORDER_COL");
    return (logged_matrix){
        .type =
            is_tiled ? TUNE_AUTO : (tune_dtype)code_of(value_of(line, group, "type"), logged_types),
        .rows = strtoll(value_of(line, group, "rows"), NULL, 10),
        .columns = strtoll(value_of(line, group, "cols"), NULL, 10),
        .leading = strtoll(value_of(line, group, "ld"), NULL, 10),
        .batch = *batch ? strtoll(batch, NULL, 10) : 1,
        .stride = strtoll(value_of(line, group, "stridedBatchOffset"), NULL, 10),
        .address = (int64_t)strtoull(value_of(line, NULL, name), NULL, 16),
        .by_rows = by_rows,
        .operation = (char)(is_word(operation, "OP_T")   ? 'T'
                            : is_word(operation, "OP_C") ? 'C'
                                                         : 'N')};
}

/* Our letter for a factor: it is transposed if exactly one of its operation and its order, beside
 * D's, says so. */
static char letter_of(logged_matrix factor, logged_matrix d) {
    const bool is_turned = (factor.operation != 'N') != (factor.by_rows != d.by_rows);
    if (factor.operation == 'C' && types[factor.type].parts == 2) return is_turned ? 'h' : '?';
    return is_turned ? 't' : 'n';
}

static void add_matrix(text *problem, char name, logged_matrix x) {
    text_add(problem, " ld%c=%lld", name, (long long)x.leading);
    if (x.batch > 1) text_add(problem, " stride_%c=%lld", name, (long long)x.stride);
}

/* Returns the reason if no problem has this epilogue. A bias runs along D's rows. */
static const char *add_epilogue(text *problem, const char *line, logged_matrix d) {
    static const word_choice epilogues[] = {{"EPILOGUE_DEFAULT", 0},
                                            {"EPILOGUE_BIAS", 1},
                                            {"EPILOGUE_RELU", 2},
                                            {"EPILOGUE_RELU_BIAS", 3},
                                            {"EPILOGUE_GELU", 4},
                                            {"EPILOGUE_GELU_BIAS", 5},
                                            {0}};
    const char *named = value_of(line, "computeDesc", "epilogue"),
               *beta = value_of(line, NULL, "beta");
    const int epilogue = *named ? code_of(named, epilogues) : 0;
    if (epilogue < 0 || (epilogue % 2 && d.by_rows)) return "no kernel has their epilogue";
    const bool adds = strtod(beta, NULL) != 0,
               adds_another =
                   adds && is_word(value_of(line, NULL, "outOfPlace"), "1") && epilogue < 2;
    text_add(problem, " bias=%d activation=%s %s=%d", epilogue % 2,
             (const char *[]){"none", "relu", "gelu_tanh"}[epilogue / 2],
             adds_another ? "residual" : "beta", adds);
    if (!*value_of(line, "computeDesc", "aScalePointer")) return NULL;
    const char *mode = value_of(line, "computeDesc", "aScaleMode");
    const char *scales = !*mode || is_word(mode, "SCALAR_32F") ? "tensor"
                         : is_word(mode, "OUTER_VEC_32F")      ? "row"
                         : is_word(mode, "BLK128x128_32F")     ? "block"
                                                               : NULL;
    if (scales) text_add(problem, " scales=%s", scales);
    return scales ? NULL : "no kernel has their scales";
}

static void take_line(const char *line, trace_findings *found) {
    const logged_matrix left = matrix_in(line, 'A'), right = matrix_in(line, 'B'),
                        d = matrix_in(line, 'D');
    const logged_matrix a = d.by_rows ? left : right, b = d.by_rows ? right : left;
    if (a.type == TUNE_AUTO || a.type != b.type || d.type == TUNE_AUTO) {
        findings_skip(found, "no kernel has their types or their order");
        return;
    }
    const bool is_tf32 =
        is_word(value_of(line, "computeDesc", "computeType"), "COMPUTE_32F_FAST_TF32");
    const tune_dtype dtype = is_tf32 && a.type == TUNE_F32   ? TUNE_TF32
                             : is_tf32 && a.type == TUNE_C64 ? TUNE_C64X3
                                                             : a.type;
    auto_text words = {0};
    text_add(&words, "gemm m=%lld n=%lld k=%lld batch=%lld dtype=%s out_dtype=%s layout=%c%c",
             (long long)(d.by_rows ? d.rows : d.columns),
             (long long)(d.by_rows ? d.columns : d.rows),
             (long long)(left.operation == 'N' ? left.columns : left.rows), (long long)d.batch,
             types[dtype].name, d.type == gemm_usual_out_dtype(dtype) ? "auto" : types[d.type].name,
             letter_of(a, d), letter_of(b, d));
    add_matrix(&words, 'a', a);
    add_matrix(&words, 'b', b);
    add_matrix(&words, 'c', d);
    const char *reason = add_epilogue(&words, line, d);
    tune_argument arguments[] = {tune_buffer("a", (const void *)(intptr_t)a.address),
                                 tune_buffer("b", (const void *)(intptr_t)b.address),
                                 tune_buffer("c", (const void *)(intptr_t)d.address),
                                 tune_integer("lda", 0),
                                 tune_integer("ldb", 0),
                                 tune_integer("ldc", 0),
                                 tune_integer("stride_a", 0),
                                 tune_integer("stride_b", 0),
                                 tune_integer("stride_c", 0)};
    problem posed;
    error refusal;
    if (!reason && !(problem_read(&posed, words.data, &refusal) &&
                     call_complete(&(call){.arguments = arguments, .count = 3}, &posed, &refusal)))
        reason = refusal.message;
    /* The strides are named here so that they are dropped, as from a program's own record. */
    if (!reason)
        findings_add(found, &(call){.arguments = arguments, .count = COUNT_OF(arguments)}, &posed);
    if (reason) findings_skip(found, reason);
}

bool cublaslt_log_read(FILE *file, trace_findings *found, error *error) {
    auto_free char *line = NULL;
    bool has_products = false;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
        if (!strstr(line, "][Trace][") || !strstr(line, "Matmul] ") || !strstr(line, " Ddesc=["))
            continue;
        has_products = true;
        if (*value_of(line, NULL, "outOfPlace")) {
            take_line(line, found);
        } else {
            findings_skip(found, "their lines are cut short");
        }
    }
    return has_products ||
           refuse(error, "this cuBLASLt log has no products; set CUBLASLT_LOG_LEVEL=2");
}
