// One file of the worker's kernels, after the definitions that it relies on. The files are the checks and, for a
// built-in operation, the plain reference and the steps that the vendor's library lacks.
// Reads: file, and operation, which is false for the checks.
#include "elements.cuh"
//% if operation then

// The fields of a problem, and the sizes that follow from them. A field such as `pad_mode` has an
// enum such as PadMode, in which `auto` is spelt `automatic`.
//% local members = {}
//% for i, field in ipairs(operation.fields) do
//%   local enum = field.choices and ("_" .. field.name):gsub("_(.)", string.upper)
//%   members[i] = ("%s %s;"):format(enum or field.type, field.name)
//%   if enum then
enum class @(enum) : long long {
//%     for _, choice in ipairs(field.choices) do
    @(choice.word == "auto" and "automatic" or choice.word) = @(choice.code),
//%     end
};
//%   end
//% end
struct Problem {
    @(table.concat(members, "\n    "))
};

// A tensor is indexed in the descriptor's order however it lies in memory, and reads as f64.
struct Tensor {
    void *data;
    long long type, strides[3];

    __device__ explicit operator bool() const { return data != nullptr; }
    __device__ long long place(long long i, long long j, long long k) const { return i * strides[0] + j * strides[1] + k * strides[2]; }
    __device__ double operator()(long long i, long long j = 0, long long k = 0) const { return load(data, type, place(i, j, k)); }
    __device__ double imaginary(long long i, long long j = 0, long long k = 0) const { return load(data, type, place(i, j, k) + 1); }
};

struct OutputTensor : Tensor {
    struct Element {
        const Tensor &tensor;
        long long place;

        __device__ double value() const { return load(tensor.data, tensor.type, place); }
        __device__ void operator=(double value) const { store(tensor.data, tensor.type, place, value); }
    };

    __device__ Element operator()(long long i, long long j = 0, long long k = 0) const { return {*this, place(i, j, k)}; }
    __device__ Element imaginary(long long i, long long j = 0, long long k = 0) const { return {*this, place(i, j, k) + 1}; }
};

struct Tensors {
    //% for _, tensor in ipairs(operation.tensors) do
    @(tensor.written and "OutputTensor" or "Tensor") @(tensor.name);
    //% end
};
//% end

#include "../@(file)"
