// A thread's window on a row of a signal, in registers. A row may start anywhere, yet all reads are aligned
// 16-byte vectors, which are then shifted into place. The file that includes this one has defined T.
#pragma once
#include "../common/narrow.cuh"

constexpr int N = 16 / sizeof(T);
typedef Vector<T, N> Unit;

// The aligned vector at `at`, with zeros outside the signal.
INLINE Unit read_unit(const T *signal, int at, int length) {
    if (at >= 0 && at <= length - N) return vector_at<N>(signal + at);
    Unit unit;
#pragma unroll
    for (int i = 0; i < N; i++) unit.at[i] = unsigned(at + i) < unsigned(length) ? signal[at + i] : T{};
    return unit;
}

// WIDTH inputs that start `shift` elements into the first of some vectors. Those that go unused, as
// between dilated taps, are never read; and a shift that is known at compile time costs nothing.
template <int WIDTH> struct Window {
    static constexpr int UNITS = ceil_div(WIDTH + N - 1, N), WORDS = 4 * UNITS;
    unsigned words[WORDS + 4];

    template <typename Read> INLINE void read(int shift, Read unit_at) {
#pragma unroll
        for (int i = 0; i <= UNITS; i++) {
            const Vector<unsigned, 4> unit = bits_as<Vector<unsigned, 4>>(i < UNITS && i * N < shift + WIDTH ? unit_at(i) : Unit{});
#pragma unroll
            for (int j = 0; j < 4; j++) words[4 * i + j] = unit.at[j];
        }
    }

    INLINE void align(int shift) {
        const int bytes = shift * sizeof(T);
#pragma unroll
        for (int i = 0; i < WORDS; i++) words[i] = select(bytes & 8, words[i + 2], words[i]);
#pragma unroll
        for (int i = 0; i < WORDS && sizeof(T) < 8; i++) words[i] = select(bytes & 4, words[i + 1], words[i]);
#pragma unroll
        for (int i = 0; i < WORDS && sizeof(T) == 2; i++) words[i] = __funnelshift_r(words[i], words[i + 1], bytes * 8);
    }

    // By value, because choosing between two array elements would move the array out of registers.
    static INLINE unsigned select(bool first, unsigned a, unsigned b) { return first ? a : b; }

    INLINE decltype(widened(T())) at(int i) const {
        constexpr int PER_WORD = ceil_div(4, sizeof(T)), EACH = ceil_div(sizeof(T), 4);
        Vector<unsigned, EACH> own;
#pragma unroll
        for (int j = 0; j < EACH; j++) own.at[j] = words[i / PER_WORD * EACH + j];
        return widened(bits_as<Vector<T, PER_WORD>>(own).at[i % PER_WORD]);
    }
};
