// Complex numbers in f32.
#pragma once
#include "basics.cuh"

typedef float2 Complex;

INLINE Complex operator+(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }
INLINE Complex operator*(float a, Complex b) { return {a * b.x, a * b.y}; }
INLINE Complex operator*(Complex a, Complex b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
INLINE Complex conjugate(Complex a) { return {a.x, -a.y}; }
INLINE Complex times_minus_i(Complex a) { return {a.y, -a.x}; }

// By value, because choosing between two array elements would move the array out of registers.
INLINE Complex either(bool first, Complex a, Complex b) { return {first ? a.x : b.x, first ? a.y : b.y}; }

// So that one kernel serves real and complex data.
INLINE Complex widened(Complex value) { return value; }
template <typename T> INLINE T narrowed(Complex value) { return value; }
INLINE void add_product(float &sum, float a, float b) { sum += a * b; }
INLINE void add_product(Complex &sum, float a, Complex b) { sum = {sum.x + a * b.x, sum.y + a * b.y}; }
INLINE void add_product(Complex &sum, Complex a, Complex b) { sum = {sum.x + a.x * b.x - a.y * b.y, sum.y + a.x * b.y + a.y * b.x}; }
INLINE bool is_nan(float value) { return value != value; }
INLINE bool is_nan(Complex value) { return is_nan(value.x + value.y); }
