// The worker's own kernels: they make data, compare results and measure the GPU's ceilings.
// Memory that holds no value is "poison", all bits set, which is a NaN in every float type.

__device__ __forceinline__ bool is_integer(int type) { return type >= I8 && type <= U64; }
__device__ __forceinline__ bool is_long(int type) { return type == I64 || type == U64; }

__device__ __forceinline__ bool is_poison(const void *data, int type, u64 i) {
    if (type == F32) return ((const unsigned *)data)[i] == ~0u;
    if (type == F64) return ((const u64 *)data)[i] == ~0ull;
    if (type == E4M3) return ((const unsigned char *)data)[i] == 0xff;
    return (type == F16 || type == BF16) && ((const unsigned short *)data)[i] == 0xffff;
}

// f16 overflows within the range of real results, and its infinity stands for anything that large.
__device__ __forceinline__ double difference(double got, double wanted, int type) {
    if (type == F16 && fabs(got) > 65504 && got * wanted > 0) return fmax(65520 - fabs(wanted), 0.0);
    return got == wanted ? 0 : fabs(got - wanted);
}

// SplitMix64's finaliser.
__device__ __forceinline__ u64 mix(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
}

template <typename T> __device__ __forceinline__ void add_to(T *total, T value) {
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0 && value != 0) atomicAdd(total, value);
}

// Values uniform in [low, high), or with `ends_only` either end. Padding between rows and planes is
// skipped. A value follows from its position, since planes may overlap.
extern "C" __global__ void fill(void *data, u64 type, u64 count, u64 columns, u64 stride, u64 rows, u64 plane_stride,
                                double low, double high, u64 ends_only, u64 seed) {
    const bool dense = stride == columns && (count == rows * columns || plane_stride == rows * columns);
    FOR_EACH(i, count) {
        const u64 position = dense ? i : i / columns / rows * plane_stride + i / columns % rows * stride + i % columns;
        const double share = (mix(mix(seed) + position * 0x9e3779b97f4a7c15ull) >> 11) * 0x1p-53;
        const double value = ends_only ? (share < 0.5 ? low : high) : low + share * (high - low);
        store(data, type, position, is_integer(type) ? floor(value) : value);
    }
}

// Poison stays poison, and 64-bit integers keep every bit.
__device__ __forceinline__ void convert_element(const void *from, int from_type, u64 i, void *to, int to_type, u64 j) {
    if (is_long(from_type) && is_long(to_type)) {
        ((u64 *)to)[j] = ((const u64 *)from)[i];
    } else if (to_type == F64 && is_poison(from, from_type, i)) {
        ((u64 *)to)[j] = ~0ull;
    } else if (to_type == F32 && is_poison(from, from_type, i)) {
        ((unsigned *)to)[j] = ~0u;
    } else {
        store(to, to_type, j, load(from, from_type, i));
    }
}

extern "C" __global__ void convert(const void *from, u64 from_type, void *to, u64 to_type, u64 count) {
    FOR_EACH(i, count) convert_element(from, from_type, i, to, to_type, i);
}

extern "C" __global__ void convert_box(const void *from, u64 from_type, u64 from_plane_stride, u64 from_row_stride,
                                       void *to, u64 to_type, u64 to_plane_stride, u64 to_row_stride,
                                       u64 planes, u64 rows, u64 columns) {
    FOR_EACH(i, planes * rows * columns) {
        const u64 plane = i / columns / rows, row = i / columns % rows, column = i % columns;
        convert_element(from, from_type, plane * from_plane_stride + row * from_row_stride + column,
                        to, to_type, plane * to_plane_stride + row * to_row_stride + column);
    }
}

struct Findings {
    u64 checksum, written, wrong;
    u64 first_wrong; // its index, complemented so that zero can mean none
    double squared_error, squared_expected, worst_frame;
};

// Zero for memory that is all zeros. Changing any one word changes it.
extern "C" __global__ void checksum(const u64 *words, u64 count, Findings *findings) {
    u64 sum = 0;
    FOR_EACH(i, count) sum += mix(words[i]) * (2 * i + 1);
    add_to(&findings->checksum, sum);
}

// Where the reference left poison, so must the kernel: that is padding, or a border. Comparing
// the expected values with themselves finds the NaNs among them.
extern "C" __global__ void compare(const void *actual, u64 type, const void *expected, u64 expected_type,
                                   u64 count, double relative, double absolute, u64 exact, Findings *findings) {
    Findings mine = {};
    FOR_EACH(i, count) {
        bool right;
        if (is_poison(expected, expected_type, i)) {
            right = is_poison(actual, type, i);
        } else {
            const double got = load(actual, type, i), wanted = load(expected, expected_type, i);
            const bool finite = fabs(wanted) < 1e150;
            const double error = difference(got, wanted, type);
            const double slack = finite ? absolute + relative * fabs(wanted) : 0;
            right = exact ? rounded(wanted - slack, type) <= got && got <= rounded(wanted + slack, type)
                          : got == rounded(wanted, type) || (finite && error <= slack);
            if (is_long(type)) right = ((const u64 *)actual)[i] == ((const u64 *)expected)[i];
            mine.written++;
            mine.squared_error += finite ? error * error : 0;
            mine.squared_expected += finite ? wanted * wanted : 0;
        }
        if (!right && mine.wrong++ == 0) atomicMax(&findings->first_wrong, ~i);
    }
    add_to(&findings->written, mine.written);
    add_to(&findings->wrong, mine.wrong);
    add_to(&findings->squared_error, mine.squared_error);
    add_to(&findings->squared_expected, mine.squared_expected);
}

// One 16-byte word a thread: with a grid that covers `count`, this is as fast as memory goes.
extern "C" __global__ void copy(const uint4 *__restrict__ from, uint4 *__restrict__ to, u64 count) {
    const u64 i = blockIdx.x * u64(blockDim.x) + threadIdx.x;
    if (i < count) to[i] = from[i];
}

// Judges each frame by its error in L2 norm, with a warp for each. A frame has `bins` bins of `parts`
// numbers, and `interleaved` frames lie among each other, bin by bin.
extern "C" __global__ void compare_frames(const void *actual, u64 type, const void *expected, u64 expected_type, u64 frames, u64 bins,
                                          u64 parts, u64 interleaved, double relative, double absolute, Findings *findings) {
    FOR_EACH(thread, 32 * frames) {
        const u64 frame = thread / 32, first = (frame / interleaved * interleaved * bins + frame % interleaved) * parts;
        double squared_error = 0, squared_expected = 0;
        for (unsigned i = thread % 32; i < bins * parts; i += 32) {
            const u64 at = first + i / unsigned(parts) * interleaved * parts + i % unsigned(parts);
            const double wanted = load(expected, expected_type, at), error = difference(load(actual, type, at), wanted, type);
            squared_error += error * error;
            squared_expected += wanted * wanted;
        }
        const double error = sqrt(warp_sum(squared_error)), norm = sqrt(warp_sum(squared_expected));
        if (thread % 32 != 0) continue;
        if (!(error <= relative * norm + absolute * sqrt(double(bins * parts)))) {
            atomicAdd(&findings->wrong, 1ull);
            atomicMax(&findings->first_wrong, ~frame);
        }
        // Positive doubles sort as their bits do.
        u64 *const worst = reinterpret_cast<u64 *>(&findings->worst_frame);
        const u64 bits = __double_as_longlong(error == 0 ? 0 : fabs(error / norm));
        if (bits > *worst) atomicMax(worst, bits);
    }
}

__device__ __forceinline__ u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

extern "C" __global__ void watch(u64 span, u64 *longest_gap) {
    if (threadIdx.x != 0) return;
    u64 longest = 0;
    for (u64 start = nanoseconds(), last = start; last - start < span;) {
        const u64 now = nanoseconds();
        longest = max(longest, now - last);
        last = now;
    }
    *longest_gap = longest;
}
