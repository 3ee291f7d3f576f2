// mma.sync, wgmma, and the instructions that move their matrices.
#include "formats.h"
#include "machine.h"

#include <array>
#include <map>

namespace emulated {

namespace {

struct Format {
    const char *name;
    unsigned bytes;
    int lost_bits; // of an f32 sum
    double (*read)(const void *element);
};

template <typename T> double read_as(const void *element) {
    return *static_cast<const T *>(element);
}

// By way of an f32 in memory, since the direct conversion is a slow library call.
double read_f16(const void *element) {
    const volatile auto value = float(*static_cast<const _Float16 *>(element));
    return value;
}

double read_tf32(const void *element) {
    return __builtin_bit_cast(float, *static_cast<const unsigned *>(element) & ~0x1fffU);
}

const Format &format_of(const Step &step) {
    static const Format formats[] = {{"f16", 2, 0, read_f16},       {"bf16", 2, 0, read_as<Bfloat>},
                                     {"tf32", 4, 0, read_tf32},     {"e4m3", 1, 10, read_as<E4m3>},
                                     {"s8", 1, 0, read_as<int8_t>}, {"f64", 8, 0, read_as<double>}};
    for (const Format &format : formats)
        if (step.has(format.name)) return format;
    fault("a product of an unknown type");
}

struct Shape {
    unsigned m, n, k;
};

Shape shape_of(const Step &step) {
    Shape shape = {};
    for (const std::string &word : step.instruction.words)
        if (word[0] == 'm' && isdigit(word[1]) &&
            sscanf(word.c_str(), "m%un%uk%u", &shape.m, &shape.n, &shape.k) == 3)
            break;
    return shape;
}

struct Product {
    const Format &format;
    Shape shape;
};

// Reading its name takes longer than a lane's share of the product.
const Product &product_of(const Step &step) {
    static std::map<const Instruction *, Product> known;
    const auto found = known.find(&step.instruction);
    if (found != known.end()) return found->second;
    return known.emplace(&step.instruction, Product{format_of(step), shape_of(step)}).first->second;
}

// `count` is a multiple of four.
double dot(const double *a, const double *b, unsigned count) {
    double parts[4] = {};
    for (const double *end = a + count; a < end; a += 4, b += 4)
        for (int i = 0; i < 4; i++) parts[i] += a[i] * b[i];
    return parts[0] + parts[1] + parts[2] + parts[3];
}

// Tensor cores round towards zero, and keep fewer bits of a sum of 8-bit products.
float truncated(double sum, const Format &format) {
    const auto nearest = float(sum);
    const float below = std::fabs(nearest) > std::fabs(sum) && std::isfinite(nearest)
                            ? std::nextafter(nearest, 0.0F)
                            : nearest;
    if (std::isnan(below)) return below;
    return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, below) & ~0U << format.lost_bits);
}

// Integer accumulators are exact. They are kept here in a float's bits.
float accumulated(float old, double more, const Format &format) {
    if (format.read != read_as<int8_t>) return truncated(old + more, format);
    return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, old) + unsigned(int(more)));
}

unsigned lane() { return place.index % 32; }

void move_matrices(const Step &step) {
    const bool loads = step.has("ldmatrix");
    const size_t count = step.count() - 1;
    const auto mine = step.get<unsigned>(loads ? count : 0);
    if (mine % 16) fault("a misaligned row of a matrix");
    sync_warp(&mine, sizeof mine);
    for (unsigned matrix = 0; matrix < count; matrix++) {
        unsigned pair = loads ? 0 : step.get<unsigned>(1 + matrix);
        for (unsigned half = 0; half < 2; half++) {
            unsigned row = lane() / 4, column = lane() % 4 * 2 + half;
            if (step.has("trans")) std::swap(row, column);
            char *shared = shared_pointer(
                *static_cast<const unsigned *>(offered(8 * matrix + row)) + 2 * column);
            char *own = reinterpret_cast<char *>(&pair) + 2 * half;
            memcpy(loads ? own : shared, loads ? shared : own, 2);
        }
        if (loads) step.set(matrix, pair);
    }
}

// Lane l's registers hold rows l / 4 (and l / 4 + 8 in turn, for A), at the l % 4-th of every four
// registers' worth of k.
void mma(const Step &step) {
    const Product &product = product_of(step);
    const Format &format = product.format;
    const Shape shape = product.shape;
    const unsigned per_register = format.bytes == 8 ? 1 : 4 / format.bytes;
    const unsigned sums = shape.m / 4, of_b = shape.k / per_register / 4, of_a = of_b * shape.m / 8;
    if (step.count() != 2 * sums + of_a + of_b) fault("an mma has the wrong operands");
    uint64_t registers[12];
    for (unsigned i = 0; i < of_a + of_b; i++) registers[i] = step.bits(sums + i);
    sync_warp(registers, sizeof registers);
    const auto element = [&](unsigned position, unsigned k, unsigned slot) {
        const char *theirs =
            static_cast<const char *>(offered(position * 4 + k / per_register % 4));
        return format.read(theirs + 8 * slot + k % per_register * format.bytes);
    };
    double rows[2][32] = {}, columns[2][32] = {};
    for (unsigned k = 0; k < shape.k; k++) {
        const unsigned depth = k / per_register / 4;
        for (unsigned i = 0; i < shape.m / 8; i++)
            rows[i][k] = element(lane() / 4, k, depth * shape.m / 8 + i);
        for (unsigned i = 0; i < 2; i++)
            columns[i][k] = element(lane() % 4 * 2 + i, k, of_a + depth);
    }
    for (unsigned i = 0; i < sums; i++) {
        const size_t old = sums + of_a + of_b + i;
        const double more = dot(rows[i / 2], columns[i % 2], shape.k);
        format.bytes == 8 ? step.set(i, step.get<double>(old) + more)
                          : step.set(i, accumulated(step.get<float>(old), more, format));
    }
}

// An operand of wgmma, in shared memory with the 128-byte or the 64-byte swizzle, or K-major with
// none.
struct Described {
    uint64_t descriptor;
    bool transposed;
    unsigned rank;

    unsigned field(int first) const { return unsigned(descriptor >> first & 0x3fff) << 4; }

    void read_planes(unsigned position, const Format &format, double *values) const {
        for (unsigned plane = 0; plane < 2; plane++) {
            const char *unit =
                shared_pointer(rank << 24 | (field(0) + plane * field(16) +
                                             position / 8 * field(32) + position % 8 * 16));
            for (unsigned byte = 0; byte < 16; byte += format.bytes)
                *values++ = format.read(unit + byte);
        }
    }

    void read(unsigned position, const Format &format, double *values) const {
        if (descriptor >> 62 == 0 && !transposed) return read_planes(position, format, values);
        if (descriptor >> 62 != 1 && descriptor >> 62 != 2) fault("that swizzle is not emulated");
        const unsigned row = 256 >> (descriptor >> 62), panel = row / 2;
        const char *unit = nullptr; // of 16 bytes, which the swizzle keeps together
        for (unsigned k = 0, depth = 32 / format.bytes; k < depth; k++) {
            const unsigned offset =
                transposed ? position / panel * field(16) + k / 8 * field(32) + k % 8 * row +
                                 position % panel * 2
                           : position / 8 * field(32) + position % 8 * row + k * format.bytes;
            if (transposed || offset % 16 == 0)
                unit = shared_pointer(rank << 24 | swizzle(field(0) + offset / 16 * 16, row));
            values[k] = format.read(unit + offset % 16);
        }
    }
};

using Rows = std::array<std::array<double, 32>, 2>;

// This lane's two rows of A, which the warp holds as for mma.sync.
Rows rows_in_registers(const Step &step, size_t first_term, const Format &format) {
    unsigned words[4];
    for (unsigned i = 0; i < 4; i++) words[i] = step.get<unsigned>(first_term + i);
    sync_warp(words, sizeof words);
    Rows rows = {};
    for (unsigned byte = 0; byte < 32; byte += format.bytes) {
        const char *theirs = static_cast<const char *>(offered(lane() / 4 * 4 + byte / 4 % 4));
        for (unsigned i = 0; i < 2; i++)
            rows[i][byte / format.bytes] = format.read(theirs + 4 * (byte / 16 * 2 + i) + byte % 4);
    }
    return rows;
}

void wgmma(const Step &step) {
    const Product &product = product_of(step);
    const Format &format = product.format;
    const unsigned count = product.shape.n / 2, row = place.index / 32 % 4 * 16 + lane() / 4;
    const bool from_registers = step.count() == count + (format.bytes == 2 ? 9 : 8);
    if (!from_registers && step.count() != count + (format.bytes == 2 ? 7 : step.has("s8") ? 3 : 5))
        fault("a wgmma has the wrong operands");
    const size_t of_b = count + (from_registers ? 4 : 1);
    const Described a = {step.bits(count), format.bytes == 2 && step.bits(count + 5), place.rank};
    const Described b = {step.bits(of_b), format.bytes == 2 && step.bits(step.count() - 1),
                         place.rank};
    const bool adds = step.bits(of_b + 1);
    const Rows held = from_registers ? rows_in_registers(step, count, format) : Rows{};
    const unsigned first_column = lane() % 4 * 2;
    std::vector<float *> sums;
    for (unsigned i = 0; i < count; i++) sums.push_back(static_cast<float *>(step.variable(i)));
    queue_of_thread(PRODUCTS).open.emplace_back([=, &format] {
        Rows rows = held, columns = {};
        for (unsigned i = 0; i < 2 && !from_registers; i++)
            a.read(row + 8 * i, format, rows[i].data());
        for (unsigned i = 0; i < count; i++) {
            if (i % 4 < 2) b.read(i / 4 * 8 + first_column + i % 2, format, columns[i % 2].data());
            const double more =
                dot(rows[i / 2 % 2].data(), columns[i % 2].data(), 32 / format.bytes);
            *sums[i] = accumulated(adds ? *sums[i] : 0, more, format);
        }
    });
}

void await_products(const Step &step) {
    queue_of_thread(PRODUCTS).wait(step.bits(0));
    sync_warp(nullptr, 0);
}

} // namespace

const std::vector<Meaning> tensor_meanings = {
    {"ldmatrix", move_matrices},
    {"stmatrix", move_matrices},
    {"mma.sync", mma},
    {"wgmma.mma_async", wgmma},
    {"wgmma.fence", [](const Step &) { sync_warp(nullptr, 0); }},
    {"wgmma.commit_group", [](const Step &) { queue_of_thread(PRODUCTS).commit(); }},
    {"wgmma.wait_group", await_products},
};

} // namespace emulated
