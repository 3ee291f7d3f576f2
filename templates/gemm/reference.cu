// The definition of GEMM, with a thread for each element of C.
//
//     a: batch x m x k    b: batch or experts x k x b_columns    c, residual: batch x m x n    offsets: experts
//     bias: b_columns     scale_a: 1, m, or m x k_blocks         scale_b: 1, b_columns, or b_columns / 128 x k_blocks
//
// With experts, the bias and scale_b are there for each.
#include "../measure/activations.cuh"
#include "../measure/packed_weights.cuh"

// An element of the bias or of scale_b.
__device__ double of_expert(const Problem &p, const Tensor &tensor, long long expert, long long i, long long j = 0) {
    return p.experts > 1 ? tensor(expert, i, j) : tensor(i, j);
}

// Offsets that fall, or pass m, count as the nearest that do not. Returns -1 if no expert takes the row.
__device__ long long expert_of(const Problem &p, const Tensors &t, long long row) {
    for (long long expert = 0; expert < p.experts; expert++)
        if (!t.offsets || row < t.offsets(expert)) return expert;
    return -1;
}

__device__ double weight(const Problem &p, const Tensors &t, long long matrix, long long k, long long column) {
    if (p.b_dtype == BDtype::automatic) return t.b(matrix, k, column);
    const PackedPlace at(p.b_dtype, p.gate, p.n, p.scale_group, column, k);
    const double offset = t.b_offsets ? t.b_offsets(matrix, at.strip, at.scale) : at.middle();
    return rounded(at.value(unsigned(t.b(matrix, at.strip, at.word)), offset) * t.b_scales(matrix, at.strip, at.scale), int(p.dtype));
}

// A column of the product, with its scales, alpha, beta * C and bias.
__device__ double linear_part(const Problem &p, const Tensors &t, long long batch, long long expert, long long row, long long column) {
    double sum = 0;
    for (long long i = 0; i < p.k; i++) {
        const double scale = p.scales == Scales::block ? t.scale_a(row, i / 128) * of_expert(p, t.scale_b, expert, column / 128, i / 128) : 1;
        sum += scale * t.a(batch, row, i) * weight(p, t, batch + expert, i, column);
    }
    if (p.scales == Scales::tensor) sum *= t.scale_a(0) * of_expert(p, t.scale_b, expert, 0);
    if (p.scales == Scales::row) sum *= t.scale_a(row) * of_expert(p, t.scale_b, expert, column);
    sum *= p.alpha;
    if (p.reads_c) sum += p.beta * t.c(batch, row, column).value();
    return t.bias ? sum + of_expert(p, t.bias, expert, column) : sum;
}

__device__ void complex_element(const Problem &p, const Tensors &t, long long batch, long long row, long long column) {
    const double sign_a = p.layout >= Layout::hn ? -1 : 1, sign_b = p.layout == Layout::nh || p.layout == Layout::th || p.layout == Layout::hh ? -1 : 1;
    double real = 0, imaginary = 0;
    for (long long i = 0; i < p.k; i++) {
        const double a = t.a(batch, row, i), b = sign_a * t.a.imaginary(batch, row, i), c = t.b(batch, i, column), d = sign_b * t.b.imaginary(batch, i, column);
        real += a * c - b * d;
        imaginary += a * d + b * c;
    }
    const auto finish = [&](OutputTensor::Element out, double sum, double bias, double residual) { out = p.alpha * sum + (p.reads_c ? p.beta * out.value() : 0) + bias + residual; };
    finish(t.c(batch, row, column), real, t.bias ? t.bias(column) : 0, t.residual ? t.residual(batch, row, column) : 0);
    finish(t.c.imaginary(batch, row, column), imaginary, t.bias ? t.bias.imaginary(column) : 0, t.residual ? t.residual.imaginary(batch, row, column) : 0);
}

extern "C" __global__ void reference(Problem p, Tensors t) {
    FOR_EACH(element, u64(p.batch * p.m * p.n)) {
        const long long batch = element / p.n / p.m, row = element / p.n % p.m, column = element % p.n, expert = expert_of(p, t, row);
        if (p.dtype >= Dtype::c64) {
            complex_element(p, t, batch, row, column);
        } else if (expert >= 0) {
            const double value = activated(linear_part(p, t, batch, expert, row, column), p.activation);
            t.c(batch, row, column) = value * (p.gate ? linear_part(p, t, batch, expert, row, p.n + column) : 1) + (t.residual ? t.residual(batch, row, column) : 0);
        }
    }
}
