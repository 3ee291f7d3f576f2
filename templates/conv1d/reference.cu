// The definition of conv1d and of its gradients.
//
//     x, dx: batch x cin x length        y, dy, residual: batch x cout x outputs        bias, dbias: cout
//     w, dw: cout x group_cin x taps, or in a transposed layer cin x group_cout x taps
//
// A weight joins position i of the layer's narrow side with position i * stride + tap * dilation - pad_left
// of its wide side. A plain layer's input is the wide side, and a transposed layer's is the narrow one.
// Either way, the weights' first index is the narrow side's channel. With `up`, the wide side's samples lie that many
// positions apart.
#include "../measure/activations.cuh"
#include "../measure/dot.cuh"

constexpr int OUTER = 0, CHANNELS = 1, POSITIONS = 2; // axes

struct Layer {
    const Problem &p;
    const long long narrow_length = p.transposed ? p.length : p.outputs, wide_length = p.transposed ? p.outputs : p.length;
    const long long narrow_group = p.transposed ? p.group_cin : p.group_cout, wide_group = p.transposed ? p.group_cout : p.group_cin;

    __device__ long long offset(long long tap) const { return (p.flip ? p.taps - 1 - tap : tap) * p.dilation - p.pad_left; }

    // Calls work(tap, sample) for each tap that joins position i of the narrow side with a sample of the wide one.
    template <typename Work> __device__ void for_each_tap(long long i, Work work) const {
        for (long long tap = 0; tap < p.taps; tap++) {
            const long long position = i * p.stride + offset(tap);
            if (p.up == 1 && position >= 0 && position < wide_length) work(tap, position);
            if (p.up > 1 && position >= 0 && position % p.up == 0 && position / p.up < wide_length) work(tap, position / p.up);
        }
    }

    // An element of the narrow side, from the wide one.
    __device__ double gather(const Tensor &wide, const Tensor &w, long long batch, long long channel, long long i) const {
        double sum = 0;
        for_each_tap(i, [&](long long tap, long long sample) {
            sum += dot({w, channel, 0, tap, CHANNELS}, {wide, batch, channel / narrow_group * wide_group, sample, CHANNELS}, wide_group);
        });
        return sum;
    }

    // An element of a complex y.
    __device__ void filter(const Tensors &t, long long batch, long long channel, long long i) const {
        double real = 0, imaginary = 0;
        for_each_tap(i, [&](long long tap, long long sample) {
            const double a = t.w(channel, 0, tap), b = p.w_dtype == WDtype::f32 ? 0 : t.w.imaginary(channel, 0, tap);
            const double c = t.x(batch, channel / narrow_group, sample), d = t.x.imaginary(batch, channel / narrow_group, sample);
            real += a * c - b * d;
            imaginary += a * d + b * c;
        });
        t.y(batch, channel, i) = real;
        t.y.imaginary(batch, channel, i) = imaginary;
    }

    // An element of the wide side, from the narrow one.
    __device__ double scatter(const Tensor &narrow, const Tensor &w, long long batch, long long channel, long long position) const {
        const long long first = channel / wide_group * narrow_group;
        double sum = 0;
        for (long long tap = 0; tap < p.taps; tap++) {
            const long long distance = position - offset(tap), i = distance / p.stride;
            if (distance < 0 || distance % p.stride || i >= narrow_length) continue;
            sum += dot({w, first, channel % wide_group, tap, OUTER}, {narrow, batch, first, i, CHANNELS}, narrow_group);
        }
        return sum;
    }

    // One lane's share of a weight's gradient: every 32nd of the positions at which its tap lies inside the wide side.
    __device__ double correlate(const Tensor &narrow, const Tensor &wide, long long channel, long long wide_channel, long long tap) const {
        const auto first_from = [&](long long position) { return (max(position - offset(tap), 0LL) + p.stride - 1) / p.stride; };
        const long long i = first_from(0) + threadIdx.x % 32, count = (min(first_from(wide_length), narrow_length) - i + 31) / 32;
        double sum = 0;
        for (long long batch = 0; batch < p.batch; batch++)
            sum += dot({narrow, batch, channel, i, POSITIONS, 32}, {wide, batch, wide_channel, i * p.stride + offset(tap), POSITIONS, 32 * p.stride}, count);
        return sum;
    }
};

// A thread for each element of y or dx, and a warp for each of dw and dbias.
extern "C" __global__ void reference(Problem p, Tensors t) {
    const Layer layer = {p};
    FOR_EACH(element, u64(t.y ? p.batch * p.cout * p.outputs : 0)) {
        const long long batch = element / p.outputs / p.cout, channel = element / p.outputs % p.cout, at = element % p.outputs;
        if (p.dtype == Dtype::c64) {
            layer.filter(t, batch, channel, at);
            continue;
        }
        const double sum = p.transposed ? layer.scatter(t.x, t.w, batch, channel, at) : layer.gather(t.x, t.w, batch, channel, at);
        t.y(batch, channel, at) = activated(sum + (t.bias ? t.bias(channel) : 0), p.activation, p.slope) + (t.residual ? t.residual(batch, channel, at) : 0);
    }
    FOR_EACH(element, u64(t.dx ? p.batch * p.cin * p.length : 0)) {
        const long long batch = element / p.length / p.cin, channel = element / p.length % p.cin, at = element % p.length;
        t.dx(batch, channel, at) = p.transposed ? layer.gather(t.dy, t.w, batch, channel, at) : layer.scatter(t.dy, t.w, batch, channel, at);
    }
    FOR_EACH(thread, u64(t.dw ? 32 * p.cout * p.group_cin * p.taps : 0)) {
        const Tensor &narrow = p.transposed ? t.x : t.dy, &wide = p.transposed ? t.dy : t.x;
        const long long element = thread / 32, channel = element / p.taps / layer.wide_group, c = element / p.taps % layer.wide_group, tap = element % p.taps;
        const double sum = warp_sum(layer.correlate(narrow, wide, channel, channel / layer.narrow_group * layer.wide_group + c, tap));
        if (thread % 32 == 0) t.dw(channel, c, tap) = sum;
    }
    FOR_EACH(thread, u64(t.dbias ? 32 * p.cout : 0)) {
        double sum = 0;
        for (long long batch = 0; batch < p.batch; batch++)
            for (long long at = thread % 32; at < p.outputs; at += 32) sum += t.dy(batch, thread / 32, at);
        sum = warp_sum(sum);
        if (thread % 32 == 0) t.dbias(thread / 32) = sum;
    }
}
