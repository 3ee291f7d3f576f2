#include "tuner/export/plan_c.h"

#include "runtime/base/words.h"

#include <inttypes.h>
#include <string.h>

static bool is(const json_t *object, const char *key, const char *value) {
    return strcmp(get_text(object, key), value) == 0;
}

bool plan_c_is_constant(const json_t *input) {
    return is(input, "need", "optional") &&
           json_equal(json_object_get(input, "low"), json_object_get(input, "high"));
}

/* ---- Expressions. Each input is a local variable with "v_" before its name. ---- */

static const char *write_term(const char *next, text *out) {
    const int sign = *next == '-', length = sign + (int)strcspn(next + sign, "()+-*/,");
    if (next[length] != '(') {
        text_add(out, sign || (*next >= '0' && *next <= '9') ? "%.*sLL" : "v_%.*s", length, next);
        return next + length;
    }
    text left = {0};
    const char *middle = write_term(next + length + 1, &left);
    const char *function = *middle == '/'   ? "floor_div"
                           : length == 0    ? ""
                           : *next == 'c'   ? "ceil_div"
                           : next[1] == 'i' ? "least"
                                            : "most";
    text_add(out, *function ? "%s(%s, " : "%s(%s %c ", function, left.data, *middle);
    text_free(&left);
    next = write_term(middle + 1, out);
    text_add(out, ")");
    return next + 1;
}

static void write_value(const json_t *value, text *out) {
    char number[NUMBER_SIZE];
    if (json_is_string(value)) write_term(json_string_value(value), out);
    if (json_is_integer(value)) text_add(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value)) format_real(json_real_value(value), number);
    if (json_is_real(value)) text_add(out, "%s", number);
}

static void write_member(const char *before, const json_t *object, const char *key,
                         const char *after, text *out) {
    text_add(out, "%s", before);
    write_value(json_object_get(object, key), out);
    text_add(out, "%s", after);
}

/* Each value is followed by a comma. */
static void write_list(const char *before, const json_t *object, const char *key, const char *after,
                       text *out) {
    const json_t *list = json_object_get(object, key);
    text_add(out, "%s", before);
    for (size_t i = 0; i < json_array_size(list); i++) {
        write_value(json_array_get(list, i), out);
        text_add(out, ", ");
    }
    text_add(out, "%s", after);
}

static void write_address(const json_t *plan, const json_t *place, text *out) {
    const json_t *tables = json_object_get(plan, "tables");
    size_t table = 0;
    while (table < json_array_size(tables) &&
           !is(json_array_get(tables, table), "name", get_text(place, "buffer")))
        table++;
    if (table < json_array_size(tables)) {
        text_add(out, "own->tables[%zu]", table);
    } else {
        text_add(out, "%s%s", is(place, "buffer", "workspace") ? "" : "v_",
                 get_text(place, "buffer"));
    }
    write_member(" + ", place, "offset", "", out);
}

/* ---- Inputs ---- */

void plan_c_declare(const json_t *plan, const char *name, const char *macro, text *out) {
    text defaults = {0};
    const json_t *input;
    size_t index;
    text_add(out, "typedef struct %s_args {\n", name);
    json_array_foreach(json_object_get(plan, "inputs"), index, input) {
        if (plan_c_is_constant(input)) continue;
        const bool buffer = is(input, "type", "buffer"), real = is(input, "type", "real");
        text_add(out, "    %s%s;\n",
                 buffer ? "const void *"
                 : real ? "double "
                        : "int64_t ",
                 get_text(input, "name"));
        text_add(&defaults, "%s%s", defaults.length ? ", " : "",
                 buffer ? "NULL"
                 : real ? ""
                        : "-1");
        if (real) write_value(json_object_get(input, "default"), &defaults);
    }
    text_add(out, "} %s_args;\n#define %s_DEFAULTS {%s}\n", name, macro, defaults.data);
    text_free(&defaults);
}

static void write_integer(const json_t *input, text *out) {
    const char *name = get_text(input, "name");
    text_add(out, "    const int64_t v_%s = ", name);
    if (plan_c_is_constant(input)) {
        write_member("", input, "low", ";\n", out);
        text_add(out, "    (void)v_%s;\n", name);
        return;
    }
    if (!is(input, "need", "required")) {
        text_add(out, "args->%s == -1 ? ", name);
        write_member("", input, is(input, "need", "default") ? "default" : "low", " : ", out);
    }
    text_add(out, "args->%s;\n    REQUIRE(v_%s %% %" PRId64 " == 0 && v_%s", name, name,
             get_integer(input, "multiple"), name);
    write_member(" >= ", input, "low", "", out);
    text_add(out, " && v_%s", name);
    write_member(" <= ", input, "high", ");\n", out);
}

static void write_input(const json_t *input, text *out) {
    const char *name = get_text(input, "name");
    if (is(input, "type", "integer")) {
        write_integer(input, out);
    } else if (is(input, "type", "buffer")) {
        text_add(out,
                 "    const CUdeviceptr v_%s = (uintptr_t)args->%s;\n    REQUIRE(v_%s && v_%s %% "
                 "%" PRId64 " == 0);\n",
                 name, name, name, name, get_integer(input, "alignment"));
    } else {
        text_add(out, "    const double v_%s = args->%s;\n    (void)v_%s;\n", name, name, name);
        if (!is(input, "condition", "any"))
            text_add(out, "    REQUIRE(v_%s %s 0);\n", name,
                     is(input, "condition", "zero") ? "==" : "!=");
    }
}

/* ---- Steps ---- */

static void write_tensor_map(const json_t *plan, const json_t *map, size_t number, text *out) {
    const int64_t swizzle = get_integer(map, "swizzle"), fetch = get_integer(map, "l2_fetch");
    text_add(out,
             "        CUtensorMap p%zu;\n        TRY(cuTensorMapEncodeTiled(&p%zu, "
             "CU_TENSOR_MAP_DATA_TYPE_",
             number, number);
    text_add(out, is(map, "element", "tf32") ? "TFLOAT32" : "UINT%" PRId64,
             8 * get_integer(map, "element"));
    write_member(", ", map, "rank", ", (void *)(uintptr_t)(", out);
    write_address(plan, map, out);
    write_list("),\n            (const cuuint64_t[]){", map, "extent", "}", out);
    write_list(", (const cuuint64_t[]){", map, "stride", "0}", out);
    write_list(",\n            (const cuuint32_t[]){", map, "box", "}", out);
    write_list(", (const cuuint32_t[]){", map, "step", "}, CU_TENSOR_MAP_INTERLEAVE_NONE,\n", out);
    text_add(out,
             swizzle ? "            CU_TENSOR_MAP_SWIZZLE_%" PRId64 "B"
                     : "            CU_TENSOR_MAP_SWIZZLE_NONE",
             swizzle);
    text_add(out,
             fetch ? ", CU_TENSOR_MAP_L2_PROMOTION_L2_%" PRId64 "B"
                   : ", CU_TENSOR_MAP_L2_PROMOTION_NONE",
             fetch);
    text_add(out, ", CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));\n");
}

static void write_argument(const json_t *plan, const json_t *argument, size_t number, text *out) {
    static const char *const kinds[] = {"i32", "u32", "i64", "u64", "f32", "f64", NULL};
    static const char *const types[] = {"int32_t",  "uint32_t", "int64_t",
                                        "uint64_t", "float",    "double"};
    const int kind = word_index(kinds, get_text(argument, "type"));
    if (is(argument, "type", "tensor_map")) {
        write_tensor_map(plan, argument, number, out);
    } else if (kind < 0) {
        text_add(out, "        CUdeviceptr p%zu = ", number);
        write_address(plan, argument, out);
        text_add(out, ";\n");
    } else {
        text_add(out, "        %s p%zu = (%s)", types[kind], number, types[kind]);
        write_member("", argument, "value", ";\n", out);
    }
}

static void write_launch(const json_t *plan, const json_t *step, size_t number, text *out) {
    const json_t *arguments = json_object_get(step, "arguments");
    text_add(out, "    { /* %s */\n", get_text(step, "entry"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        write_argument(plan, json_array_get(arguments, i), i, out);
    text_add(out, "        void *parameters[] = {");
    for (size_t i = 0; i < json_array_size(arguments); i++) text_add(out, "&p%zu, ", i);
    write_list("NULL};\n        const int64_t shape[10] = {", step, "grid", "", out);
    write_list("", step, "block", "", out);
    write_member("", step, "shared_bytes", ", ", out);
    write_list("", step, "cluster", "};\n", out);
    text_add(
        out,
        "        TRY(launch(own->functions[%zu], shape, %d, %d, parameters, stream));\n    }\n",
        number, get_flag(step, "cooperative"), get_flag(step, "programmatic"));
}

static void write_step(const json_t *plan, const json_t *step, size_t number, text *out) {
    if (is(step, "type", "launch")) {
        write_launch(plan, step, number, out);
        return;
    }
    const bool copies = is(step, "type", "copy");
    text_add(out,
             copies ? "    TRY(cuMemcpyDtoDAsync(own->symbols[%zu], " : "    TRY(cuMemsetD8Async(",
             number);
    write_address(plan, step, out);
    if (!copies) write_member(", ", step, "value", "", out);
    write_member(", ", step, "bytes", ", stream));\n", out);
}

/* ---- Loading ---- */

static void write_bytes(const unsigned char *bytes, size_t count, text *out) {
    for (size_t i = 0; i < count; i++) text_add(out, "%s%u,", i % 32 ? "" : "\n    ", bytes[i]);
    text_add(out, "};\n\n");
}

static void write_table(const char *hex, text *out) {
    const size_t count = strlen(hex) / 2;
    unsigned char *bytes = allocate(count, 1);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (unsigned char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    write_bytes(bytes, count, out);
    free(bytes);
}

static void write_loader(const json_t *plan, int number, text *out) {
    const json_t *each;
    size_t index;
    json_array_foreach(json_object_get(plan, "tables"), index, each) {
        text_add(out, "static const unsigned char table_%d_%zu[] = {", number, index);
        write_table(get_text(each, "hex"), out);
    }
    text_add(out,
             "static CUresult load_%d(loaded *own) {\n    TRY(cuModuleLoadData(&own->module, "
             "cubin_%d));\n",
             number, number);
    json_array_foreach(json_object_get(plan, "tables"), index, each)
        text_add(out, "    TRY(upload(&own->tables[%zu], table_%d_%zu, sizeof table_%d_%zu));\n",
                 index, number, index, number, index);
    json_array_foreach(json_object_get(plan, "steps"), index, each) {
        if (is(each, "type", "launch"))
            text_add(out, "    TRY(find_function(own, %zu, \"%s\"));\n", index,
                     get_text(each, "entry"));
        if (is(each, "type", "copy"))
            text_add(out,
                     "    TRY(cuModuleGetGlobal(&own->symbols[%zu], &(size_t){0}, own->module, "
                     "\"%s\"));\n",
                     index, get_text(each, "symbol"));
        if (json_object_get(each, "carveout"))
            text_add(out,
                     "    TRY(cuFuncSetAttribute(own->functions[%zu], "
                     "CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, %" PRId64 "));\n",
                     index, get_integer(each, "carveout"));
    }
    text_add(out, "    own->variant = %d;\n    return CUDA_SUCCESS;\n}\n\n", number);
}

void plan_c_define(const json_t *plan, const char *name, int number, const void *cubin,
                   size_t cubin_bytes, text *out) {
    const json_t *workspace = json_object_get(plan, "workspace"), *each;
    size_t index;
    text_add(out, "static _Alignas(16) const unsigned char cubin_%d[] = {", number);
    write_bytes(cubin, cubin_bytes, out);
    write_loader(plan, number, out);
    text_add(out,
             "static CUresult run_%d(const loaded *own, const %s_args *args, CUdeviceptr "
             "workspace, CUstream stream) {\n",
             number, name);
    json_array_foreach(json_object_get(plan, "inputs"), index, each) write_input(each, out);
    text_add(out, get_integer(workspace, "bytes")
                      ? "    REQUIRE(workspace && workspace %% 256 == 0);\n"
                      : "    (void)workspace;\n");
    if (get_integer(workspace, "zeroed"))
        write_member("    TRY(cuMemsetD8Async(workspace, 0, ", workspace, "zeroed", ", stream));\n",
                     out);
    json_array_foreach(json_object_get(plan, "steps"), index, each)
        write_step(plan, each, index, out);
    text_add(out, "    return CUDA_SUCCESS;\n}\n\n");
}
