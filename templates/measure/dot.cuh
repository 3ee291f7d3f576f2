// The inner loop of a plain reference. Reading through a Tensor asks for its type at every element, which is several times as slow.
#pragma once

// Elements of a tensor: from (i, j, k) on, every so many along one axis.
struct Line {
    const Tensor &tensor;
    long long first, step;

    __device__ Line(const Tensor &tensor, long long i, long long j, long long k, int axis, long long every = 1)
        : tensor(tensor), first(tensor.place(i, j, k)), step(every * tensor.strides[axis]) {}

    template <typename T> __device__ double at(long long index) const { return to_float(((const T *)tensor.data)[first + index * step]); }
};

template <typename T> __device__ double dot_of(const Line &a, const Line &b, long long count) {
    double sum = 0;
#pragma unroll 4
    for (long long i = 0; i < count; i++) sum += a.at<T>(i) * b.at<T>(i);
    return sum;
}

// The sum of the first `count` products, in f64. Both tensors are f32, both f16, or both bf16.
__device__ double dot(const Line &a, const Line &b, long long count) {
    return a.tensor.type == F16 ? dot_of<f16>(a, b, count) : a.tensor.type == BF16 ? dot_of<bf16>(a, b, count) : dot_of<float>(a, b, count);
}
