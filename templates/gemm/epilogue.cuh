// How accumulators become C, in every family:
//   C = activation(alpha * scale_a * scale_b * accumulators + beta * C + bias) + residual
// With a gate, the activation is multiplied by the second half's term before the residual is added.
// Only conv1d has leaky_relu. It never reads C, and passes the slope as beta.
// Reads: p.reads_c, p.residual, p.bias, p.scales, p.activation, p.c.
#pragma once
#include "../common/activation.cuh"
#include "problem.cuh"

enum class Per { none, tensor, row, column, block };

constexpr bool READS_C = @(p.reads_c), RESIDUAL = @(p.residual);
constexpr Per BIAS = Per::@(p.bias), SCALES = Per::@(p.scales);
constexpr Activation ACTIVATION = Activation::@(p.activation);
// Whether C is stored by columns, as it is when a family computes the transposed product.
constexpr bool C_BY_COLUMNS = @(p.c.by_columns or false);

// N neighbours in a row of C, from a column that N divides.
template <int N> struct OutputVector {
    static constexpr int WIDTH = gcd(N, ALIGN_C);
    const Problem &problem;
    int batch, row, column;
    long long offset;
    int inside; // how many of them exist

    INLINE OutputVector(const Problem &problem, int batch, int row, int column)
        : problem(problem), batch(batch), row(row), column(column),
          offset(Addressing::start<C>(problem, batch) + (C_BY_COLUMNS ? (long long)column * problem.leading[C] + row : (long long)row * problem.leading[C] + column)),
          inside(RAGGED_M && row >= problem.m ? 0 : RAGGED_N ? problem.n - column : N) {}

    // Scales and biases are read at the nearest place inside C, which needs no branch.
    INLINE Real term(Real sum, int i, int half) const {
        const int r = RAGGED_M ? min(row, problem.m - 1) : row, c = (RAGGED_N ? min(column + i, problem.n - 1) : column + i) + half * problem.n;
        if constexpr (SCALES == Per::tensor || SCALES == Per::row)
            sum *= read_constant(problem.scale_a + (SCALES == Per::row ? r : 0)) *
                   read_constant(problem.scale_b + (SCALES == Per::row ? Addressing::first_bias(batch) + c : EXPERTS > 1 ? batch : 0));
        sum *= problem.alpha;
        if constexpr (BIAS != Per::none) sum += widened(read_constant(problem.bias + Addressing::first_bias(batch) + (BIAS == Per::row ? r : c)));
        return sum;
    }

    INLINE Vector<TypeC, N> read(const TypeC *matrix, int count) const {
        if constexpr (!C_BY_COLUMNS) return read_run<N, WIDTH>(matrix + offset, count);
        Vector<TypeC, N> values = {};
#pragma unroll
        for (int i = 0; i < N; i++)
            if (i < count) values.at[i] = matrix[offset + (long long)i * problem.leading[C]];
        return values;
    }

    // With a gate, the second half's accumulators are `second` further on.
    INLINE Vector<TypeC, N> finish(const Accumulator *accumulators, int second = 0) const {
        //% if p.c.type.name == "i32" then
        return read_run<N, 1>(accumulators, N);
        //% else
        const Vector<TypeC, N> old = read(problem.c, READS_C ? inside : 0), residual = read(problem.residual, RESIDUAL ? inside : 0);
        Real values[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            values[i] = term(accumulators[i], i, 0);
            if (READS_C) values[i] += problem.beta * widened(old.at[i]);
            values[i] = activate(ACTIVATION, values[i], problem.beta);
            if (HALVES == 2) values[i] *= term(accumulators[second + i], i, 1);
            if (RESIDUAL) values[i] += widened(residual.at[i]);
        }
        return narrowed<TypeC>(values);
        //% end
    }

    INLINE void put(const Vector<TypeC, N> &values) const {
        if constexpr (!C_BY_COLUMNS) return write_run<WIDTH>(problem.c + offset, values, inside);
#pragma unroll
        for (int i = 0; i < N; i++)
            if (i < inside) problem.c[offset + (long long)i * problem.leading[C]] = values.at[i];
    }

    INLINE void store(const Accumulator *accumulators, int second = 0) const { put(finish(accumulators, second)); }
};

// Stores a warp's 16 x COLUMNS strip of tensor-core accumulators, whose corner is (row, column).
template <int COLUMNS, int SECOND = COLUMNS / 2>
INLINE void store_strip(const Problem &problem, int batch, int row, int column, const Accumulator *accumulators, unsigned lane) {
#pragma unroll
    for (int i = 0; i < COLUMNS / 2; i += 2)
        OutputVector<2>(problem, batch, row + lane / 4 + i % 4 * 4, column + i / 4 * 8 + lane % 4 * 2).store(accumulators + i, SECOND);
}
