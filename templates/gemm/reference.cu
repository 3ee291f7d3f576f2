// The definition of GEMM, with a thread for each element of C.
//
//     a: batch x m x k    b: batch x k x n    c, residual: batch x m x n
//     bias: n             scale_a: m or 1     scale_b: n or 1
#include "../measure/activations.cuh"

extern "C" __global__ void reference(Problem p, Tensors t) {
    FOR_EACH(element, u64(p.batch * p.m * p.n)) {
        const long long batch = element / p.n / p.m, row = element / p.n % p.m, column = element % p.n;
        double sum = 0;
        for (long long i = 0; i < p.k; i++) sum += t.a(batch, row, i) * t.b(batch, i, column);

        if (p.scales == Scales::tensor) sum *= t.scale_a(0) * t.scale_b(0);
        if (p.scales == Scales::row) sum *= t.scale_a(row) * t.scale_b(column);
        sum *= p.alpha;
        if (p.reads_c) sum += p.beta * t.c(batch, row, column).value();
        if (t.bias) sum += t.bias(column);
        t.c(batch, row, column) = activated(sum, p.activation) + (t.residual ? t.residual(batch, row, column) : 0);
    }
}
