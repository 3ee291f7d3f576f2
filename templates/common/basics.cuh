// Small things that every kernel uses.
#pragma once

#define INLINE __device__ __forceinline__

__host__ __device__ constexpr int gcd(int a, int b) { return b == 0 ? a : gcd(b, a % b); }
__host__ __device__ constexpr int least(int a, int b) { return a < b ? a : b; }
__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

// N elements that move with one instruction.
template <typename T, int N> struct alignas(N * sizeof(T)) Vector {
    T at[N];
};

template <int N, typename T> INLINE Vector<T, N> &vector_at(T *address) {
    return *reinterpret_cast<Vector<T, N> *>(address);
}

template <int N, typename T> INLINE const Vector<T, N> &vector_at(const T *address) {
    return *reinterpret_cast<const Vector<T, N> *>(address);
}

// It takes a copy, because a memcpy straight from memory would read a byte at a time.
template <typename To, typename From> INLINE To bits_as(From from) {
    static_assert(sizeof(To) == sizeof(From), "the same bytes");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// A place in a tensor, innermost dimension first.
template <int RANK> struct Corner {
    int at[RANK];
};

INLINE unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// Starts bringing the memory at an address into the L2 cache.
INLINE void prefetch_line(const void *address) { asm volatile("prefetch.global.L2 [%0];" :: "l"(address) : "memory"); }

// Starts bringing whole 16-byte units into the L2 cache.
INLINE void prefetch_bytes(const void *address, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(address), "r"(bytes) : "memory");
#endif
}

// N elements from any address that is aligned to WIDTH of them. Those from `valid` on are zero.
template <int N, int WIDTH, typename T> INLINE Vector<T, N> read_run(const T *address, int valid) {
    Vector<T, N> run = {};
#pragma unroll
    for (int i = 0; i < N; i += WIDTH) {
        if (i + WIDTH <= valid) {
            vector_at<WIDTH>(run.at + i) = vector_at<WIDTH>(address + i);
        } else {
#pragma unroll
            for (int j = i; j < i + WIDTH - 1; j++)
                if (j < valid) run.at[j] = address[j];
        }
    }
    return run;
}

template <int WIDTH, int N, typename T> INLINE void write_run(T *address, const Vector<T, N> &run, int valid) {
#pragma unroll
    for (int i = 0; i < N; i += WIDTH) {
        if (i + WIDTH <= valid) {
            vector_at<WIDTH>(address + i) = vector_at<WIDTH>(run.at + i);
        } else {
#pragma unroll
            for (int j = i; j < i + WIDTH - 1; j++)
                if (j < valid) address[j] = run.at[j];
        }
    }
}

// The 16 bytes that start `skipped` elements into `low` and run on into `high`.
template <typename T, int N> INLINE Vector<T, N> realigned(const Vector<T, N> &low, const Vector<T, N> &high, unsigned skipped) {
    typedef Vector<unsigned, 4> Words;
    const Words first = bits_as<Words>(low), second = bits_as<Words>(high);
    const unsigned bytes = skipped * sizeof(T);
    unsigned words[8];
#pragma unroll
    for (int i = 0; i < 4; i++) words[i] = first.at[i], words[4 + i] = second.at[i];
    // Selections, since an index that varies would move the words out of registers.
#pragma unroll
    for (int i = 0; i < 6; i++) words[i] = bytes & 8 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; i++) words[i] = bytes & 4 ? words[i + 1] : words[i];
    Words result;
#pragma unroll
    for (int i = 0; i < 4; i++) result.at[i] = __funnelshift_r(words[i], words[i + 1], bytes % 4 * 8);
    return bits_as<Vector<T, N>>(result);
}

// How many elements past a 16-byte boundary an address is.
template <typename T> INLINE unsigned misalignment(const T *address) { return unsigned(reinterpret_cast<unsigned long long>(address)) % 16 / sizeof(T); }

// Reads memory that the kernel never writes, so that repeated reads are merged and may pass its stores.
// Such a read could also pass the wait in overlap.cuh, so a kernel that overlaps gets an ordinary one.
// Reads: overlap, if the candidate has it.
template <typename T> INLINE T read_constant(const T *address) {
    if constexpr (@((rawget(_ENV, "overlap") or "off") ~= "off")) return *address;
    T value;
    if constexpr (sizeof(T) == 2) asm("ld.global.nc.b16 %0, [%1];" : "=h"(value.bits) : "l"(address));
    if constexpr (sizeof(T) == 4) asm("ld.global.nc.f32 %0, [%1];" : "=f"(value) : "l"(address));
    if constexpr (sizeof(T) == 8) asm("ld.global.nc.f64 %0, [%1];" : "=d"(value) : "l"(address));
    return value;
}
