// The functions that an epilogue can apply, in f32 or f64. NaN stays NaN.
#pragma once
#include "basics.cuh"

enum class Activation { none, relu, gelu, gelu_tanh, silu, leaky_relu };

INLINE float times_sigmoid(float x, float of) { return __fdividef(x, 1 + __expf(-of)); }
INLINE double times_sigmoid(double x, double of) { return x / (1 + exp(-of)); }
INLINE float error_function(float x) { return erff(x); }
INLINE double error_function(double x) { return erf(x); }

template <typename Real> INLINE Real activate(Activation activation, Real x, Real slope = 0) {
    switch (activation) {
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::gelu: return x / 2 * (1 + error_function(x * Real(0.70710678118654752)));
    // (1 + tanh u) / 2 is the sigmoid of 2u.
    case Activation::gelu_tanh: return times_sigmoid(x, Real(1.5957691216057307) * x * (1 + Real(0.044715) * x * x));
    case Activation::silu: return times_sigmoid(x, x);
    case Activation::leaky_relu: return x > 0 ? x : slope * x;
    default: return x;
    }
}
