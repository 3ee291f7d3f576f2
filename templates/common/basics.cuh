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

INLINE unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }
