// The buffers and the epilogue of the families that compute a signal: y from x, or dx from dy, which they
// also call y and x.
// Reads: shared_bytes, p.type, p.bias, p.batch, p.length, p.outputs, p.activation, p.residual, p.strided, p.align.
#pragma once
#include "../common/activation.cuh"
#include "../common/complex.cuh"
#include "../common/narrow.cuh"
#include "../common/overlap.cuh"
#include "layer.cuh"

// How the signals and the weights are stored, and what they are multiplied and summed as.
typedef @(p.complex and "Complex" or p.type.cuda) T;
typedef @(p.w_dtype == "f32" and "float" or "T") W;
typedef decltype(widened(T())) Sum;
typedef decltype(widened(W())) Weight;

constexpr int SHARED_BYTES = @(shared_bytes); // that the launch gives a block
constexpr bool BIAS = @(p.bias), RESIDUAL = @(p.residual), STRIDED = @(p.strided == 1);

// A size that is not a range is compiled in, and its parameter goes unused. A kernel has only those further
// parameters that its problem needs.
//% local parameters, values = "", ""
//% for _, each in ipairs({
//%   { p.strided == 1, "int row_stride" }, { p.strided == 1, "long long batch_stride" },
//%   { p.residual, "const T *residual" }, { p.activation == "leaky_relu", "float slope" },
//% }) do
//%   parameters = parameters .. (each[1] and ", " .. each[2] or "")
//%   values = values .. ", " .. (each[1] and each[2]:match("[%w_]+$") or "{}")
//% end
#define PROBLEM_PARAMETERS const T *x, const W *w, const T *bias, T *y, int batch, int length@(parameters)
#define PROBLEM {x, w, bias, y, @(p.batch), int(@(p.length)), int(@(p.outputs))@(values)}

struct Problem {
    const T *x;
    const W *w;
    const T *bias;
    T *y;
    int batch, length, outputs;
    int row_stride; // these two only if STRIDED
    long long batch_stride;
    const T *residual;
    float slope;

    // A row of x is a channel, or with channels last the channels at one position.
    INLINE int row_step() const { return STRIDED ? row_stride : CHANNELS_LAST ? CIN : length; }
    INLINE const T *signal(long long index) const { return x + (STRIDED ? index * batch_stride : index * CIN * length); }

    // A tap of a filter that has one input channel.
    INLINE Weight weight(int channel, int tap) const { return widened(@(p.complex and "*" or "read_constant")(w + weight_index(channel, 0, tap))); }

    // The epilogue, up to the residual. A complex signal has none.
    //% if p.complex then
    INLINE Complex finish(Complex sum, int) const { return sum; }
    //% else
    INLINE float finish(float sum, int channel) const {
        return activate(Activation::@(p.activation), BIAS ? sum + to_float(read_constant(bias + channel)) : sum, slope);
    }
    //% end

    // Adds the residual to finished values, and stores the first `valid`. `out` is aligned to WIDTH elements.
    template <int WIDTH, int N> INLINE void store(T *out, Sum (&values)[N], int valid) const {
        if constexpr (RESIDUAL) {
            const Vector<T, N> added = read_run<N, gcd(WIDTH, @(p.align) / sizeof(T))>(residual + (out - y), valid);
#pragma unroll
            for (int i = 0; i < N; i++) values[i] = values[i] + widened(added.at[i]);
        }
        write_run<WIDTH>(out, narrowed<T>(values), valid);
    }

    INLINE void store(T *out, Sum value) const { *out = narrowed<T>(RESIDUAL ? value + widened(residual[out - y]) : value); }
};

// A signal and the output channel that reads it, where each has one input channel and lies in one piece.
struct Row {
    const T *x;
    T *y;
    int channel;

    INLINE Row(const Problem &problem, unsigned row)
        : x(STRIDED ? problem.signal(row / COUT) + (long long)(row % COUT / GROUP_COUT) * problem.row_stride
                    : problem.x + (long long)(row / GROUP_COUT) * problem.length),
          y(problem.y + (long long)row * problem.outputs), channel(row % COUT) {}
};
