// CUDA's device language for a host compiler. The emulated NVRTC puts this before every source.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#include "ptx.h"
#include "threads.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __builtin_assume(condition)
#define __log2f log2f
#define __expf expf
#define __align__(bytes) __attribute__((aligned(bytes)))

#define threadIdx emulated::place.thread
#define blockIdx emulated::place.block
#define blockDim emulated::place.block_size
#define gridDim emulated::place.grid_size

using std::max;
using std::min;

struct alignas(16) double2 {
    double x, y;
};
struct alignas(8) float2 {
    float x, y;
};
struct alignas(16) float4 {
    float x, y, z, w;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
    const uint64_t bytes = uint64_t(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= unsigned(bytes >> 8 * (choices >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return unsigned((uint64_t(high) << 32 | low) >> shift % 32);
}
inline unsigned __brev(unsigned bits) {
    unsigned reversed = 0;
    for (int i = 0; i < 32; i++) reversed |= (bits >> i & 1) << (31 - i);
    return reversed;
}
inline void sincospif(float turn, float *sine, float *cosine) {
    *sine = float(sin(M_PI * turn)), *cosine = float(cos(M_PI * turn));
}
inline float __fdividef(float a, float b) { return a / b; }
inline size_t __cvta_generic_to_shared(const void *pointer) {
    return emulated::shared_address(pointer);
}
template <typename T> T __ldg(const T *address) { return *address; }

inline bool __syncthreads_or(bool vote) { return emulated::sync_block(vote); }
inline void __syncthreads() { emulated::sync_block(false); }
inline void __syncwarp(unsigned = ~0U) { emulated::sync_warp(nullptr, 0); }
inline void __threadfence() {}

inline unsigned emulated_lane() { return emulated::place.index % 32; }

template <typename T> T __shfl_sync(unsigned, T value, unsigned lane) {
    emulated::sync_warp(&value, sizeof value);
    return *static_cast<const T *>(emulated::offered(lane % 32));
}

template <typename T> T __shfl_xor_sync(unsigned mask, T value, unsigned flip) {
    return __shfl_sync(mask, value, emulated_lane() ^ flip);
}

template <typename T> T __shfl_down_sync(unsigned mask, T value, unsigned by) {
    return __shfl_sync(mask, value, emulated_lane() + (emulated_lane() + by < 32 ? by : 0));
}

// Threads take turns, so these need no locks.
template <typename T, typename U> T atomicAdd(T *at, U value) {
    return std::exchange(*at, *at + value);
}
template <typename T> T atomicMax(T *at, T value) { return std::exchange(*at, max(*at, value)); }
inline unsigned atomicCAS(unsigned *at, unsigned expected, unsigned value) {
    return std::exchange(*at, *at == expected ? value : *at);
}
inline unsigned atomicInc(unsigned *at, unsigned top) {
    return std::exchange(*at, *at >= top ? 0 : *at + 1);
}

// Two ticks a nanosecond, like a GPU at 2 GHz.
inline long long clock64() { return 2 * emulated::nanoseconds(); }

namespace emulated {

template <typename... Parameters, size_t... Index>
void call(void (*kernel)(Parameters...), void **values, std::index_sequence<Index...>) {
    kernel(*static_cast<Parameters *>(values[Index])...);
}

template <typename... Parameters> Symbol describe(void (*kernel)(Parameters...)) {
    static_assert(sizeof...(Parameters) <= 32);
    return {reinterpret_cast<void *>(kernel),
            0,
            [](void *address, void **values) {
                call(reinterpret_cast<void (*)(Parameters...)>(address), values,
                     std::index_sequence_for<Parameters...>());
            },
            sizeof...(Parameters),
            {sizeof(Parameters)...}};
}

template <typename T> Symbol describe(T *variable) {
    return {(void *)variable, sizeof(T), nullptr, 0, {}};
}

} // namespace emulated
