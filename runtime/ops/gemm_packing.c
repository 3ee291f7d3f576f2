/* tune_pack_weights. docs/weights.md describes the format, which templates/gemm/narrow.cuh reads.
 */
#include "runtime/call.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct packing {
    tune_pack_args args;
    tune_dtype dtype;
    tune_b_dtype b_dtype;
    int64_t n, k, columns, group, groups, padded_groups, strip_words;
    int bits, middle; /* of a code, and the offset of symmetric weights */
    bool gate, symmetric;
} packing;

/* The weights of one column that share a scale. */
typedef struct group {
    int64_t column, number;
    double scale;
    int offset;
    uint8_t *codes;
} group;

/* ---- 16-bit floats ---- */

static int fraction_bits(tune_dtype type) { return type == TUNE_F16 ? 10 : 7; }
static int least_exponent(tune_dtype type) { return type == TUNE_F16 ? -14 : -126; }
static unsigned bits_of_infinity(tune_dtype type) { return type == TUNE_F16 ? 0x7c00 : 0x7f80; }

static double widen(unsigned bits, tune_dtype type) {
    const int fraction = fraction_bits(type), size = (int)(bits & 0x7fff),
              steps = size >> fraction ? (size >> fraction) - 1 : 0;
    const double value =
        (unsigned)size >= bits_of_infinity(type)
            ? NAN
            : ldexp(size - (steps << fraction), least_exponent(type) + steps - fraction);
    return bits >> 15 ? -value : value;
}

/* Rounds a finite value to nearest. One that is too large becomes infinite. */
static uint16_t narrow(double value, tune_dtype type) {
    const int fraction = fraction_bits(type), least = least_exponent(type),
              exponent = fabs(value) < ldexp(1, least) ? least : ilogb(value);
    const double size =
        nearbyint(ldexp(fabs(value), fraction - exponent)) + ldexp(exponent - least, fraction);
    return (uint16_t)((unsigned)fmin(size, bits_of_infinity(type)) | (value < 0 ? 0x8000 : 0));
}

static double float_at(const packing *p, const void *floats, int64_t i) {
    if (p->args.float_dtype == TUNE_F32) return ((const float *)floats)[i];
    return widen(((const uint16_t *)floats)[i], p->args.float_dtype);
}

/* ---- Reading a group ---- */

/* Code i of a line of codes whose words lie `step` apart. */
static int code_at(const packing *p, const void *words, int64_t first_word, int64_t step,
                   int64_t i) {
    const int per_word = 32 / p->bits;
    return (int)(((const uint32_t *)words)[first_word + i / per_word * step] >>
                 i % per_word * p->bits) &
           (2 * p->middle - 1);
}

static int64_t words_for(const packing *p, int64_t codes) { return (codes * p->bits + 31) / 32; }

/* AWQ keeps a word's even columns in its low half. */
static int64_t awq_place(int64_t column) {
    return column / 8 * 8 + column % 8 / 2 + column % 2 * 4;
}

static void read_checkpoint(const packing *p, group *g) {
    const tune_pack_args *from = &p->args;
    const int64_t across = words_for(p, p->columns), along = words_for(p, p->k);
    const bool by_column = from->checkpoint >= TUNE_COMPRESSED_TENSORS,
               is_awq = from->checkpoint == TUNE_AWQ;
    const int64_t place = is_awq ? awq_place(g->column) : g->column;
    const int64_t of_scale =
        by_column ? g->column * p->groups + g->number : g->number * p->columns + g->column;
    for (int64_t i = 0, k = g->number * p->group; i < p->group; i++, k++)
        g->codes[i] = (uint8_t)(by_column ? code_at(p, from->weights, g->column * along, 1, k)
                                : is_awq  ? code_at(p, from->weights, k * across, 1, place)
                                          : code_at(p, from->weights, g->column, p->columns, k));
    g->scale = from->checkpoint == TUNE_MXFP4
                   ? ldexp(1, ((const uint8_t *)from->scales)[of_scale] - 127)
                   : float_at(p, from->scales, of_scale);
    g->offset = !from->zeros ? p->middle
                : by_column  ? code_at(p, from->zeros, g->number, p->groups, place)
                             : code_at(p, from->zeros, g->number * across, 1, place);
    if (from->zeros && from->checkpoint == TUNE_GPTQ) g->offset = (g->offset + 1) % (2 * p->middle);
}

static int nearest_e2m1(double value) {
    static const double sizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    int code = 0;
    while (code < 7 && 2 * fabs(value) > sizes[code] + sizes[code + 1]) code++;
    return value < 0 ? code + 8 : code;
}

/* The codes span the group's values, and zero. They are chosen for the scale as it will be stored.
 */
static void quantise(const packing *p, group *g) {
    const int64_t first = g->column * p->k + g->number * p->group;
    const double top = 2 * p->middle - 1;
    double low = 0, high = 0, nan_unless_finite = 0;
    for (int64_t i = 0; i < p->group; i++) {
        const double value = float_at(p, p->args.weights, first + i);
        low = fmin(low, value);
        high = fmax(high, value);
        nan_unless_finite += 0 * value;
    }
    const double largest_code = p->b_dtype == TUNE_B_E2M1 ? 6 : p->middle - 1;
    g->scale =
        nan_unless_finite + (p->symmetric ? fmax(high, -low) / largest_code : (high - low) / top);
    if (isfinite(g->scale)) g->scale = widen(narrow(g->scale, p->dtype), p->dtype);
    const double step = g->scale > 0 ? g->scale : 1;
    g->offset = p->symmetric ? p->middle : (int)fmin(nearbyint(-low / step), top);
    for (int64_t i = 0; i < p->group; i++) {
        const double steps = float_at(p, p->args.weights, first + i) / step;
        g->codes[i] = (uint8_t)(p->b_dtype == TUNE_B_E2M1
                                    ? nearest_e2m1(steps)
                                    : (int)fmax(0, fmin(nearbyint(steps) + g->offset, top)));
    }
}

/* ---- Writing it ---- */

static void put_code(const packing *p, uint32_t *strip, int row, int64_t k, uint32_t code) {
    const int64_t lane = row % 8 * 4LL + k % 8 / 2, half = row / 8, step = k / 16, far = k / 8 % 2,
                  odd = k % 2;
    if (p->bits == 4) {
        strip[step / 4 * 128 + lane * 4 + step % 4] |= code << (16 * odd + 8 * far + 4 * half);
    } else {
        strip[step / 2 * 128 + lane * 4 + step % 2 * 2 + far] |= code << (16 * half + 8 * odd);
    }
}

static bool put_group(const packing *p, const group *g, error *error) {
    const int64_t strip = p->gate ? g->column % p->n / 8 : g->column / 16;
    const int row = (int)(p->gate ? g->column % p->n % 8 + g->column / p->n * 8 : g->column % 16);
    const int64_t place = (strip * p->padded_groups + g->number) * 16 + row % 8 * 2LL + row / 8;
    if (!isfinite(g->scale) || isnan(widen(narrow(g->scale, p->dtype), p->dtype)))
        return refuse(error,
                      "group %" PRId64 " of column %" PRId64
                      " has a weight or a scale that %s cannot hold",
                      g->number, g->column, types[p->dtype].name);
    if (p->symmetric && g->offset != p->middle)
        return refuse(error, "symmetric=1, but column %" PRId64 " has the zero point %d", g->column,
                      g->offset);
    ((uint16_t *)p->args.b_scales)[place] = narrow(g->scale, p->dtype);
    if (!p->symmetric) ((uint8_t *)p->args.b_offsets)[place] = (uint8_t)g->offset;
    for (int64_t i = 0; i < p->group; i++)
        put_code(p, (uint32_t *)p->args.b + strip * p->strip_words, row, g->number * p->group + i,
                 g->codes[i]);
    return true;
}

static bool pack(const packing *p, error *error) {
    const size_t strips = (size_t)(p->columns + 15) / 16,
                 scales = strips * 16 * (size_t)p->padded_groups;
    group g = {.codes = malloc((size_t)p->group)};
    if (!g.codes) return fail_memory(error);
    memset(p->args.b, 0, strips * (size_t)p->strip_words * sizeof(uint32_t));
    memset(p->args.b_scales, 0, scales * sizeof(uint16_t));
    if (!p->symmetric) memset(p->args.b_offsets, 0, scales);
    bool ok = true;
    for (int64_t i = 0; ok && i < p->columns * p->groups; i++) {
        g.column = i / p->groups;
        g.number = i % p->groups;
        (p->args.checkpoint == TUNE_UNQUANTISED ? quantise : read_checkpoint)(p, &g);
        ok = put_group(p, &g, error);
    }
    free(g.codes);
    return ok;
}

/* ---- The call ---- */

static bool check_source(const packing *p, error *error) {
    const tune_pack_args *args = &p->args;
    const tune_checkpoint kind = args->checkpoint;
    if (kind < TUNE_UNQUANTISED || kind > TUNE_MXFP4 || args->float_dtype < TUNE_F32 ||
        args->float_dtype > TUNE_BF16)
        return refuse(error, "tune_pack_weights was given an unknown checkpoint or float_dtype");
    if (!args->weights || (kind != TUNE_UNQUANTISED && !args->scales) || !args->b ||
        !args->b_scales || (!p->symmetric && !args->b_offsets))
        return refuse(error, "tune_pack_weights lacks a buffer");
    if (kind != TUNE_UNQUANTISED && (kind == TUNE_MXFP4) != (p->b_dtype == TUNE_B_E2M1))
        return refuse(error, "MXFP4 has b_dtype=e2m1, and the other checkpoints have i4 or i8");
    if (kind == TUNE_MXFP4 && (p->group != 32 || args->zeros))
        return refuse(error, "MXFP4 has scale_group=32 and no zeros");
    if (kind == TUNE_AWQ && (p->bits != 4 || p->columns % 8))
        return refuse(error, "AWQ has b_dtype=i4, and columns that 8 divides");
    for (int64_t k = 0; args->group_index && k < p->k; k++)
        if (args->group_index[k] != k / p->group)
            return refuse(error, "g_idx permutes k (GPTQ's act-order), which no kernel serves");
    return true;
}

tune_status tune_pack_weights(const char *text, const tune_pack_args *given) {
    error *error = error_of_thread();
    problem problem;
    packing p;
    if (!text) return status_of(refuse(error, "the problem is NULL"));
    if (!args_read(given, &p.args, sizeof p.args, sizeof p.args, "tune_pack_args", error) ||
        !problem_parse(&problem, text, error))
        return error->status;
    if (problem.operation != &gemm_operation || !problem_integer(&problem, "b_dtype"))
        return status_of(refuse(error, "tune_pack_weights needs a gemm problem with a b_dtype"));
    const int bits = problem_integer(&problem, "b_dtype") == TUNE_B_I8 ? 8 : 4;
    p = (packing){.args = p.args,
                  .dtype = (tune_dtype)problem_integer(&problem, "dtype"),
                  .b_dtype = (tune_b_dtype)problem_integer(&problem, "b_dtype"),
                  .n = problem_integer(&problem, "n"),
                  .k = problem_integer(&problem, "k"),
                  .columns = problem_size(&problem, "b_columns"),
                  .group = problem_integer(&problem, "scale_group"),
                  .groups = problem_size(&problem, "k / scale_group"),
                  .padded_groups = problem_size(&problem, "scale_groups"),
                  .strip_words = problem_tensor(&problem, "b").columns,
                  .bits = bits,
                  .middle = 1 << (bits - 1),
                  .gate = problem_integer(&problem, "gate"),
                  .symmetric = problem_integer(&problem, "symmetric")};
    return status_of(check_source(&p, error) && pack(&p, error));
}
