// Generated DFT codelets, and the passes of a Stockham FFT.
#pragma once
#include "complex.cuh"

//% -- define_dft(n) writes dft(Complex (&)[n]), once for each n.
//% local dft_statements, defined = include_lua("dft.lua"), {}
//% function define_dft(n)
//%   if defined[n] then return end
//%   defined[n] = true
INLINE void dft(Complex (&v)[@(n)]) {
    @(table.concat(dft_statements(n), "\n    "))
}

//% end
// One pass of an FFT of N points, which joins RADIX transforms of SPAN points into one. Butterfly j
// reads points j + r * COUNT, so neighbouring butterflies read neighbouring points in every pass,
// and the last pass leaves the result in order.
template <int N, int RADIX, int SPAN> struct Pass {
    static constexpr int COUNT = N / RADIX;

    // GAP points of padding follow each transform that a pass writes, to spread it over the banks.
    template <int GAP> static INLINE void read(Complex (&v)[RADIX], const Complex *points, unsigned j) {
        points += j + j / SPAN * GAP;
#pragma unroll
        for (int r = 0; r < RADIX; r++) v[r] = points[r * (COUNT + COUNT / SPAN * GAP)];
    }

    template <int GAP> static INLINE void write(const Complex (&v)[RADIX], Complex *points, unsigned j) {
        points += j / SPAN * (SPAN * RADIX + GAP) + j % SPAN;
#pragma unroll
        for (int r = 0; r < RADIX; r++) points[r * SPAN] = v[r];
    }

    // Row r - 1 of the table has exp(-2 pi i r j / (SPAN * RADIX)) for each j below SPAN. With
    // PRODUCTS, only the rows of powers of four are read, which trades loads for arithmetic.
    template <bool PRODUCTS> static INLINE void twiddles(Complex (&w)[RADIX], const Complex *table, unsigned j) {
        table += j % SPAN;
#pragma unroll
        for (int r = 1; r < RADIX; r++) {
            const int part = r & (r - 1) ? r & (r - 1) : r & 0x2a ? r / 2 : 0;
            w[r] = PRODUCTS && part ? w[part] * w[r - part] : __ldg(table + (r - 1) * SPAN);
        }
    }

    template <bool PRODUCTS> static INLINE void twiddle(Complex (&v)[RADIX], const Complex *table, unsigned j) {
        if constexpr (SPAN > 1) {
            Complex w[RADIX];
            twiddles<PRODUCTS>(w, table, j);
#pragma unroll
            for (int r = 1; r < RADIX; r++) v[r] = v[r] * w[r];
        }
    }
};
