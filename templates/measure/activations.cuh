// The activations as their formulas have them, for references and baselines. They share no code with
// the fast ones that they check.
#pragma once

template <typename Real> INLINE Real relu(Real x) { return x > 0 ? x : 0; }
template <typename Real> INLINE Real gelu(Real x) { return x * erfc(-x / Real(1.4142135623730951)) / 2; }
template <typename Real> INLINE Real gelu_tanh(Real x) { return x * (1 + tanh(Real(0.7978845608028654) * (x + Real(0.044715) * x * x * x))) / 2; }
template <typename Real> INLINE Real silu(Real x) { return x / (1 + exp(-x)); }

// One choice for all the values. With one for each, the compiler copies so much code that it takes seconds.
template <typename Real, int COUNT> __device__ void activate(Real (&values)[COUNT], Activation activation, Real slope) {
    const auto apply = [&](Real (*function)(Real)) {
#pragma unroll
        for (Real &value : values) value = function(value);
    };
    switch (activation) {
    case Activation::none: return;
    case Activation::relu: return apply(relu<Real>);
    case Activation::gelu: return apply(gelu<Real>);
    case Activation::gelu_tanh: return apply(gelu_tanh<Real>);
    case Activation::silu: return apply(silu<Real>);
    default: // leaky_relu, which not every operation's enum has
#pragma unroll
        for (Real &value : values) value = value > 0 ? value : slope * value;
    }
}

__device__ double activated(double value, Activation activation, double slope = 0) {
    double values[] = {value};
    activate(values, activation, slope);
    return values[0];
}
